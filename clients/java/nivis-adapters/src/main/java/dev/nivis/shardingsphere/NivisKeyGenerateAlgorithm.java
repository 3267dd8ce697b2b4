package dev.nivis.shardingsphere;

import dev.nivis.NivisIds;
import java.util.Collection;
import java.util.Properties;
import org.apache.shardingsphere.infra.algorithm.core.context.AlgorithmSQLContext;
import org.apache.shardingsphere.infra.algorithm.keygen.core.KeyGenerateAlgorithm;

/**
 * The key generator of the type {@code NIVIS} in ShardingSphere 5.5. Its one property, {@code
 * generator}, names a generator of the {@link NivisIds#shared() shared} nivis, and may be left out
 * for the default one.
 *
 * <p>ShardingSphere does not show a key generator the row, so it cannot make a gene's IDs. Those
 * come from {@link dev.nivis.NivisId}.
 */
public final class NivisKeyGenerateAlgorithm implements KeyGenerateAlgorithm {
  private String generator = "";

  /** Is called by ShardingSphere. */
  public NivisKeyGenerateAlgorithm() {}

  @Override
  public String getType() {
    return "NIVIS";
  }

  @Override
  public void init(Properties properties) {
    generator = new Props(properties, "generator").text("generator", "");
  }

  @Override
  public Collection<? extends Comparable<?>> generateKeys(AlgorithmSQLContext context, int count) {
    return NivisIds.shared().next(generator, null, count);
  }
}
