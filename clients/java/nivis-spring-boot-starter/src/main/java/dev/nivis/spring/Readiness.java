package dev.nivis.spring;

import dev.nivis.Nivis;
import dev.nivis.NivisException;
import dev.nivis.Status;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * What a nivis server's {@code /readyz} would say of these generators. An instance is unready only
 * if another might do better, or if it can issue nothing: a full serial is full on every instance,
 * and taking them all out of service would help nobody.
 */
final class Readiness {
  final boolean isReady;
  final boolean isDegraded;
  final Map<String, Object> details = new LinkedHashMap<>();

  Readiness(Nivis nivis) {
    Map<String, Status> statuses = nivis.statuses();
    boolean canIssue = statuses.isEmpty() || statuses.values().stream().anyMatch(Status::isReady);
    isReady = canIssue && statuses.values().stream().noneMatch(Readiness::isOwnFault);
    isDegraded =
        isReady
            && statuses.values().stream()
                .anyMatch(status -> !status.isReady() || status.problem().isPresent());
    Map<String, String> generators = new LinkedHashMap<>();
    statuses.forEach((name, status) -> generators.put(name, status.toString()));
    details.put("state", isDegraded ? "degraded" : isReady ? "ready" : "unready");
    if (nivis.servers().isEmpty()) {
      details.put("store", nivis.storeId());
    } else {
      details.put("servers", nivis.servers());
    }
    details.put("generators", generators);
  }

  private static boolean isOwnFault(Status status) {
    NivisException.Code code = status.problem().map(NivisException::code).orElse(null);
    return !status.isReady()
        && (code == NivisException.Code.NO_WORKER || code == NivisException.Code.CLOCK);
  }
}
