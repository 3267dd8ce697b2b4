package dev.nivis;

import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.Words.quote;

import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** Where the servers are, and what gets a request past them. Making one checks it all. */
final class Access {
  /** Base URLs, with no slash at the end. */
  final List<String> servers;

  final String token;

  /** Null trusts the authorities that the JVM does. */
  final SSLSocketFactory tls;

  Access(String servers, String token, Path authority) {
    this.servers =
        Collections.unmodifiableList(
            Arrays.stream(servers.split(",", -1)).map(Access::base).collect(Collectors.toList()));
    this.token = token == null || token.trim().isEmpty() ? null : token.trim();
    if (this.token != null && !this.token.matches("[ -~]+")) {
      throw INVALID_INPUT.error("the token has a character that no header can hold; copy it again");
    }
    tls = authority == null ? null : trusting(authority);
  }

  private static String base(String text) {
    String problem = "is no server's address";
    if (text.contains("@")) {
      throw INVALID_INPUT.error("a server's address holds an account; give a token instead");
    }
    try {
      URI url = new URI(text.trim());
      if (String.valueOf(url.getScheme()).matches("(?i)https?")
          // A name with an underscore, as Docker Compose makes them, has no getHost().
          && String.valueOf(url.getRawAuthority()).matches("([\\w.-]+|\\[.+])(:[1-9][0-9]{0,4})?")
          && url.getRawAuthority() != null
          && url.getPort() <= 65_535
          && url.getRawQuery() == null
          && url.getRawFragment() == null) {
        return url.toASCIIString().replaceFirst("/+$", "");
      }
    } catch (URISyntaxException e) {
      problem = "is no URL";
    }
    throw INVALID_INPUT.error(
        "%s %s; list them like \"http://a:8080,https://b/ids\"",
        quote(text.replaceFirst("(?s)\\?.*", "?...")), problem);
  }

  private static SSLSocketFactory trusting(Path file) {
    try (InputStream pem = Files.newInputStream(file)) {
      KeyStore roots = KeyStore.getInstance(KeyStore.getDefaultType());
      roots.load(null, null);
      for (Certificate root : CertificateFactory.getInstance("X.509").generateCertificates(pem)) {
        roots.setCertificateEntry("root" + roots.size(), root);
      }
      if (roots.size() == 0) {
        throw new CertificateException("it holds none");
      }
      TrustManagerFactory trust =
          TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
      trust.init(roots);
      SSLContext context = SSLContext.getInstance("TLS");
      context.init(null, trust.getTrustManagers(), null);
      return context.getSocketFactory();
    } catch (IOException | GeneralSecurityException failure) {
      throw INVALID_INPUT.error(
          "the authority %s could not be read (%s); name a PEM file of certificates",
          quote(file.toString()), failure);
    }
  }
}
