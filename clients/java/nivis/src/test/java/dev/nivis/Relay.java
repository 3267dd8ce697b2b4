package dev.nivis;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Predicate;
import org.junit.jupiter.api.function.Executable;

/** Passes connections on to a loopback port, and can swallow the replies of those that exist. */
final class Relay implements AutoCloseable {
  private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
  private final List<Socket> sockets = new CopyOnWriteArrayList<>();
  private final Set<Socket> deaf = ConcurrentHashMap.newKeySet();

  /** The next request that holds this text reaches the server, and its connection is then cut. */
  final AtomicReference<String> cutAfter = new AtomicReference<>();

  Relay(int target) throws IOException {
    daemon(
        () -> {
          while (!listener.isClosed()) {
            Socket client = listener.accept();
            Socket server = new Socket(InetAddress.getLoopbackAddress(), target);
            Collections.addAll(sockets, client, server);
            AtomicBoolean isDoomed = new AtomicBoolean();
            daemon(() -> pass(client, server, request -> doom(request, isDoomed)));
            daemon(() -> pass(server, client, reply -> !isDoomed.get()));
          }
        });
  }

  private boolean doom(String request, AtomicBoolean isDoomed) {
    String text = cutAfter.get();
    if (text != null && request.contains(text) && cutAfter.compareAndSet(text, null)) {
      isDoomed.set(true);
    }
    return true;
  }

  private void pass(Socket from, Socket to, Predicate<String> goesOn) throws IOException {
    try (Socket source = from;
        Socket sink = to) {
      sink.setTcpNoDelay(true);
      byte[] buffer = new byte[1 << 16];
      for (int length; (length = source.getInputStream().read(buffer)) > 0; ) {
        if (!goesOn.test(new String(buffer, 0, length, UTF_8))) {
          return;
        } else if (!deaf.contains(sink)) {
          sink.getOutputStream().write(buffer, 0, length);
        }
      }
    }
  }

  private static void daemon(Executable work) {
    Thread thread =
        new Thread(
            () -> {
              try {
                work.execute();
              } catch (Throwable closed) {
                Words.LOG.finest(closed.toString());
              }
            });
    thread.setDaemon(true);
    thread.start();
  }

  int port() {
    return listener.getLocalPort();
  }

  /** Nothing more passes on the connections that exist, though they stay open. */
  void freeze() {
    deaf.addAll(sockets);
  }

  @Override
  public void close() throws IOException {
    listener.close();
    for (Socket socket : sockets) {
      socket.close();
    }
  }
}
