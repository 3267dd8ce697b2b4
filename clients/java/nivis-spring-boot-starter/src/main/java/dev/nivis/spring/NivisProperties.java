package dev.nivis.spring;

import java.io.File;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.springframework.boot.context.properties.ConfigurationProperties;

/**
 * The keys under {@code nivis.}, which mirror those of a nivis configuration file. A misspelt one
 * is refused.
 */
@ConfigurationProperties(prefix = "nivis", ignoreUnknownFields = false)
public class NivisProperties {
  /** Generators by name, each with the keys of a configuration file. */
  private final Map<String, GeneratorProperties> generators = new LinkedHashMap<>();

  /**
   * Further columns to check at start-up, as table.column, under the name of the generator that
   * fills them.
   */
  private final Map<String, List<String>> idColumns = new LinkedHashMap<>();

  private final Region region = new Region();
  private final Json json = new Json();

  /** Whether the starter does anything. */
  private boolean enabled = true;

  /**
   * Base URLs of nivis servers to borrow from, in place of a store. The application then needs no
   * DataSource, and generators are defined on the servers.
   */
  private List<String> servers;

  /** Token for nivis.servers. */
  private String token;

  /** PEM file of the private authority that vouches for nivis.servers. */
  private File authority;

  /**
   * Name of the DataSource bean that holds the store. By default it is the application's only or
   * primary one.
   */
  private String dataSource;

  /** JDBC URL of the store, in place of a DataSource bean. */
  private String store;

  /** Account for nivis.store. */
  private String username;

  /** Password for nivis.store. */
  private String password;

  /**
   * Name of the DataSource bean of a witness: a database on another server, which must grant every
   * value too.
   */
  private String witnessDataSource;

  /** JDBC URL of a witness, in place of a DataSource bean. */
  private String witness;

  /** Account for nivis.witness. */
  private String witnessUsername;

  /** Password for nivis.witness. */
  private String witnessPassword;

  /** Identity of the store, as it is logged at start-up. Any other store is then refused. */
  private String storeId;

  /** Name of Leaf's table, if it is not leaf_alloc. */
  private String table;

  /** Whether to accept a database that is in memory or can lose commits, and so repeat IDs. */
  private boolean allowLossyStore;

  /** Whether each kind's name is a built-in generator. */
  private boolean builtins = true;

  /** Longest time that a call waits for the store, the servers or the clock. */
  private Duration timeout = Duration.ofSeconds(5);

  /**
   * Generator for ASSIGN_ID, IdWorker, and a NivisId or a ShardingSphere key generator that names
   * none.
   */
  private String defaultGenerator = "snowflake";

  /**
   * Whether to refuse to start while the ID columns hold recent IDs from elsewhere that nivis could
   * repeat.
   */
  private boolean checkIdColumns = true;

  public boolean isEnabled() {
    return enabled;
  }

  public void setEnabled(boolean enabled) {
    this.enabled = enabled;
  }

  public List<String> getServers() {
    return servers;
  }

  public void setServers(List<String> servers) {
    this.servers = servers;
  }

  public String getToken() {
    return token;
  }

  public void setToken(String token) {
    this.token = token;
  }

  public File getAuthority() {
    return authority;
  }

  public void setAuthority(File authority) {
    this.authority = authority;
  }

  /** The keys that are set, of those that mean nothing without a store of the application's own. */
  Set<String> storeKeys() {
    Map<String, Boolean> isSet = new TreeMap<>();
    isSet.put("nivis.allow-lossy-store", allowLossyStore);
    isSet.put("nivis.builtins", !builtins);
    isSet.put("nivis.data-source", dataSource != null);
    isSet.put("nivis.generators", !generators.isEmpty());
    isSet.put("nivis.id-columns", !idColumns.isEmpty());
    isSet.put("nivis.password", password != null);
    isSet.put("nivis.region", region.index != null || region.count != null);
    isSet.put("nivis.store", store != null);
    isSet.put("nivis.store-id", storeId != null);
    isSet.put("nivis.table", table != null);
    isSet.put("nivis.username", username != null);
    isSet.put("nivis.witness", witness != null);
    isSet.put("nivis.witness-data-source", witnessDataSource != null);
    isSet.put("nivis.witness-password", witnessPassword != null);
    isSet.put("nivis.witness-username", witnessUsername != null);
    isSet.values().removeIf(set -> !set);
    return isSet.keySet();
  }

  public String getDataSource() {
    return dataSource;
  }

  public void setDataSource(String dataSource) {
    this.dataSource = dataSource;
  }

  public String getStore() {
    return store;
  }

  public void setStore(String store) {
    this.store = store;
  }

  public String getUsername() {
    return username;
  }

  public void setUsername(String username) {
    this.username = username;
  }

  public String getPassword() {
    return password;
  }

  public void setPassword(String password) {
    this.password = password;
  }

  public String getWitnessDataSource() {
    return witnessDataSource;
  }

  public void setWitnessDataSource(String witnessDataSource) {
    this.witnessDataSource = witnessDataSource;
  }

  public String getWitness() {
    return witness;
  }

  public void setWitness(String witness) {
    this.witness = witness;
  }

  public String getWitnessUsername() {
    return witnessUsername;
  }

  public void setWitnessUsername(String witnessUsername) {
    this.witnessUsername = witnessUsername;
  }

  public String getWitnessPassword() {
    return witnessPassword;
  }

  public void setWitnessPassword(String witnessPassword) {
    this.witnessPassword = witnessPassword;
  }

  public String getStoreId() {
    return storeId;
  }

  public void setStoreId(String storeId) {
    this.storeId = storeId;
  }

  public String getTable() {
    return table;
  }

  public void setTable(String table) {
    this.table = table;
  }

  public boolean isAllowLossyStore() {
    return allowLossyStore;
  }

  public void setAllowLossyStore(boolean allowLossyStore) {
    this.allowLossyStore = allowLossyStore;
  }

  public boolean isBuiltins() {
    return builtins;
  }

  public void setBuiltins(boolean builtins) {
    this.builtins = builtins;
  }

  public Duration getTimeout() {
    return timeout;
  }

  public void setTimeout(Duration timeout) {
    this.timeout = timeout;
  }

  public String getDefaultGenerator() {
    return defaultGenerator;
  }

  public void setDefaultGenerator(String defaultGenerator) {
    this.defaultGenerator = defaultGenerator;
  }

  public boolean isCheckIdColumns() {
    return checkIdColumns;
  }

  public void setCheckIdColumns(boolean checkIdColumns) {
    this.checkIdColumns = checkIdColumns;
  }

  public Map<String, GeneratorProperties> getGenerators() {
    return generators;
  }

  public Map<String, List<String>> getIdColumns() {
    return idColumns;
  }

  public Region getRegion() {
    return region;
  }

  public Json getJson() {
    return json;
  }

  /** Makes the store one of several that never talk to each other, and still share no ID. */
  public static class Region {
    /** Which region this store is, counted from 0. */
    private Integer index;

    /** How many regions there are or may be later. It can never change. */
    private Integer count;

    public Integer getIndex() {
      return index;
    }

    public void setIndex(Integer index) {
      this.index = index;
    }

    public Integer getCount() {
      return count;
    }

    public void setCount(Integer count) {
      this.count = count;
    }
  }

  /** How Jackson writes IDs. */
  public static class Json {
    /** Whether Jackson writes IDs as strings, so that JavaScript cannot round them. */
    private boolean idsAsStrings;

    /**
     * Regular expression for the JSON names of IDs. By default they are id, ids, and names that end
     * like userId or user_ids.
     */
    private String idNames;

    public boolean isIdsAsStrings() {
      return idsAsStrings;
    }

    public void setIdsAsStrings(boolean idsAsStrings) {
      this.idsAsStrings = idsAsStrings;
    }

    public String getIdNames() {
      return idNames;
    }

    public void setIdNames(String idNames) {
      this.idNames = idNames;
    }
  }
}
