package dev.nivis.shardingsphere;

import dev.nivis.Gene;
import dev.nivis.NivisIds;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.shardingsphere.sharding.api.sharding.complex.ComplexKeysShardingAlgorithm;
import org.apache.shardingsphere.sharding.api.sharding.complex.ComplexKeysShardingValue;

/**
 * The sharding algorithm of the type {@code NIVIS} in ShardingSphere 5.5, for a {@code complex}
 * strategy. Its columns are a gene's IDs and their key, such as {@code id,user_id}, and either one
 * finds the row's shard. That is the table or database whose name ends in {@code value / divisor %
 * sharding-count}. Its properties are:
 *
 * <ul>
 *   <li>{@code generator}: the gene, which refuses a count that its IDs do not follow.
 *   <li>{@code sharding-count}: how many tables or databases there are, numbered from 0.
 *   <li>{@code divisor}: 1 by default. To split both databases and tables, give one of the two
 *       strategies the other's count here.
 * </ul>
 */
public final class NivisShardingAlgorithm implements ComplexKeysShardingAlgorithm<Comparable<?>> {
  private String generator;
  private long count;
  private long divisor;

  /** Is called by ShardingSphere. */
  public NivisShardingAlgorithm() {}

  @Override
  public String getType() {
    return "NIVIS";
  }

  @Override
  public void init(Properties properties) {
    Props props = new Props(properties, "generator", "sharding-count", "divisor");
    generator = props.text("generator", null);
    count = props.count("sharding-count", null);
    divisor = props.count("divisor", "1");
  }

  @Override
  public Collection<String> doSharding(
      Collection<String> targets, ComplexKeysShardingValue<Comparable<?>> condition) {
    Object gene = NivisIds.shared().generator(generator);
    if (!(gene instanceof Gene)) {
      throw Props.error(
          "needs a gene, and \"" + generator + "\" is none; name the generator of the table's IDs");
    }
    List<Set<Long>> columns =
        condition.getColumnNameAndShardingValuesMap().values().stream()
            .map(values -> shards((Gene) gene, values))
            .collect(Collectors.toList());
    if (columns.isEmpty()) {
      // A range of IDs or of keys covers every shard.
      return targets;
    }
    Set<Long> any = columns.stream().flatMap(Set::stream).collect(Collectors.toSet());
    Set<Long> all = new HashSet<>(any);
    columns.forEach(all::retainAll);
    // Where an ID and a key disagree, both shards are named. A query then finds no row, and
    // ShardingSphere refuses an insert, whose row one of the two columns could never find again.
    Set<Long> shards = all.isEmpty() ? any : all;
    return targets.stream()
        .filter(target -> shards.contains(suffix(target)))
        .collect(Collectors.toList());
  }

  private Set<Long> shards(Gene gene, Collection<?> values) {
    // Null equals nothing, so any one shard gives the right answer.
    return values.stream()
        .map(
            value ->
                gene.shard(value == null ? 0 : NivisIds.number(value), count * divisor) / divisor)
        .collect(Collectors.toSet());
  }

  private long suffix(String target) {
    int start = target.length();
    while (start > 0
        && target.length() - start < 18
        && Character.isDigit(target.charAt(start - 1))) {
      start--;
    }
    long suffix = start == target.length() ? count : Long.parseLong(target.substring(start));
    if (suffix >= count) {
      throw Props.error(
          "would never choose "
              + target
              + "; end each name in a number from 0 to "
              + (count - 1)
              + ", or correct `sharding-count`");
    }
    return suffix;
  }
}
