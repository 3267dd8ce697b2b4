import static java.util.Arrays.asList;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.lettuce.core.ExpireArgs;
import io.lettuce.core.RedisClient;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.SetArgs;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeoutException;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisClientConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;
import org.springframework.data.redis.support.atomic.RedisAtomicLong;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.params.SetParams;

/**
 * Counts in the ways that applications do, on each loopback port that it is given. For each recipe
 * it prints the port, what the recipe needs, its name and its result.
 */
public final class Recipes {
  private enum Needs {
    COUNTING,
    EXPIRY,
    /** Something that nivis refuses. */
    REDIS
  }

  private interface Recipe {
    Object run(String key) throws Exception;
  }

  private static final String HOST = "127.0.0.1";

  /** The clients' only setting that is not the default, for machines that are busy. */
  private static final int PATIENCE_MS = 60_000;

  private static final Duration HOUR = Duration.ofHours(1);
  private static final Duration MOMENT = Duration.ofMillis(1);
  private static final Instant FAR = Instant.parse("2100-01-01T00:00:00Z");
  private static final String SCRIPT = "return redis.call('incr', KEYS[1])";

  private final int port;
  private String client = "";

  private Recipes(int port) {
    this.port = port;
  }

  public static void main(String[] ports) throws InterruptedException {
    for (String port : ports) {
      var recipes = new Recipes(Integer.parseInt(port));
      recipes.jedis();
      recipes.lettuce();
      recipes.spring();
      recipes.redisson(true);
      recipes.redisson(false);
    }
    System.exit(0);
  }

  private void check(Needs needs, String name, Recipe recipe) throws InterruptedException {
    String key = client + ": " + name;
    var task = new FutureTask<>(() -> recipe.run(key));
    new Thread(task).start();
    String result;
    try {
      result = String.valueOf(task.get(PATIENCE_MS / 1000, SECONDS));
    } catch (ExecutionException e) {
      Throwable cause = e;
      while (cause.getCause() != null) {
        cause = cause.getCause();
      }
      result = "threw " + cause.toString().replace('\n', ' ');
    } catch (TimeoutException e) {
      result = "hung";
    }
    System.out.println(port + "\t" + needs + "\t" + key + "\t" + result);
  }

  /** Whether the key went, if it was told to at once. One that says it will not is not awaited. */
  private static boolean goes(Callable<Long> timeLeft) throws Exception {
    long left;
    while ((left = timeLeft.call()) >= 0) {
      Thread.sleep(2);
    }
    return left == -2;
  }

  /** A time left, rounded up to whole hours. */
  private static long hours(long seconds) {
    return seconds < 0 ? seconds : (seconds + 3599) / 3600;
  }

  private void jedis() throws InterruptedException {
    client = "Jedis";
    var r = new Jedis(HOST, port, PATIENCE_MS);
    check(Needs.COUNTING, "incr", k -> asList(r.get(k), r.incr(k), r.incrBy(k, 9), r.get(k)));
    check(Needs.COUNTING, "set", k -> asList(r.set(k, "7"), r.setnx(k, "1"), r.incr(k)));
    check(
        Needs.COUNTING,
        "read",
        k -> asList(r.type(k), r.incrBy(k, 0), r.type(k), r.mget(k, "no"), r.exists(k, "no", k)));
    check(
        Needs.EXPIRY,
        "expire",
        k -> asList(r.incr(k), r.pexpire(k, 1), goes(() -> r.ttl(k)), r.get(k), r.incr(k)));
    check(
        Needs.EXPIRY,
        "set with a time",
        k ->
            asList(
                r.set(k, "5", SetParams.setParams().nx().ex(3600)),
                r.incr(k),
                hours(r.ttl(k)),
                r.setex(k, 7200, "6"),
                hours(r.ttl(k))));
    check(
        Needs.EXPIRY,
        "transaction",
        k -> {
          var transaction = r.multi();
          transaction.incr(k);
          transaction.expireAt(k, FAR.getEpochSecond());
          transaction.expireTime(k);
          return transaction.exec();
        });
    check(Needs.REDIS, "decr", k -> asList(r.incr(k), r.decr(k)));
    check(Needs.REDIS, "del", k -> asList(r.incr(k), r.del(k)));
    check(Needs.REDIS, "eval", k -> r.eval(SCRIPT, 1, k));
    r.close();
  }

  private void lettuce() throws InterruptedException {
    client = "Lettuce";
    var lettuce = RedisClient.create("redis://" + HOST + ":" + port);
    var r = lettuce.connect().sync();
    check(Needs.COUNTING, "incr", k -> asList(r.get(k), r.incr(k), r.incrby(k, 9), r.get(k)));
    check(
        Needs.COUNTING,
        "set",
        k ->
            asList(
                r.set(k, "3", SetArgs.Builder.xx()),
                r.getset(k, "1234"),
                r.setGet(k, "1", SetArgs.Builder.nx()),
                r.getrange(k, 1, -2),
                r.incr(k)));
    check(
        Needs.EXPIRY,
        "expire",
        k -> asList(r.expire(k, 9), r.incr(k), r.ttl(k), r.expire(k, 0), r.ttl(k), r.incr(k)));
    check(
        Needs.EXPIRY,
        "conditions",
        k ->
            asList(
                r.incr(k),
                r.expire(k, 3600, ExpireArgs.Builder.xx()),
                r.expire(k, 3600, ExpireArgs.Builder.gt()),
                r.expire(k, 7200, ExpireArgs.Builder.lt()),
                r.expire(k, 3600, ExpireArgs.Builder.nx()),
                r.expire(k, 9999, ExpireArgs.Builder.lt()),
                r.set(k, "1", SetArgs.Builder.keepttl()),
                hours(r.ttl(k)),
                r.persist(k),
                r.persist(k)));
    check(Needs.REDIS, "set lower", k -> asList(r.incr(k), r.set(k, "0")));
    check(Needs.REDIS, "eval", k -> r.eval(SCRIPT, ScriptOutputType.INTEGER, k));
    lettuce.shutdown(Duration.ZERO, HOUR);
  }

  private void spring() throws InterruptedException {
    var server = new RedisStandaloneConfiguration(HOST, port);
    var lettuce = new LettuceConnectionFactory(server);
    lettuce.afterPropertiesSet();
    spring("Spring over Lettuce", lettuce);
    lettuce.destroy();
    var patient = JedisClientConfiguration.builder().readTimeout(Duration.ofMillis(PATIENCE_MS));
    var jedis = new JedisConnectionFactory(server, patient.build());
    jedis.afterPropertiesSet();
    spring("Spring over Jedis", jedis);
    jedis.destroy();
  }

  private void spring(String name, RedisConnectionFactory factory) throws InterruptedException {
    client = name;
    var strings = new StringRedisTemplate(factory);
    var objects = new RedisTemplate<String, Object>();
    objects.setConnectionFactory(factory);
    objects.afterPropertiesSet();
    var text = strings.opsForValue();
    var java = objects.opsForValue();
    check(
        Needs.COUNTING,
        "RedisAtomicLong",
        k -> {
          var counter = new RedisAtomicLong(k, factory);
          return asList(counter.get(), counter.getAndIncrement(), counter.addAndGet(5));
        });
    check(
        Needs.COUNTING,
        "RedisAtomicLong from 1000",
        k ->
            asList(
                new RedisAtomicLong(k, factory, 1000).get(),
                new RedisAtomicLong(k, factory, 1000).incrementAndGet(),
                new RedisAtomicLong(k, factory).incrementAndGet()));
    check(
        Needs.COUNTING,
        "increment by 0",
        k -> asList(text.increment(k, 0), text.increment(k), text.increment(k, 0), text.get(k)));
    check(
        Needs.COUNTING,
        "setIfAbsent",
        k -> asList(strings.hasKey(k), text.setIfAbsent(k, "50", HOUR), text.increment(k)));
    check(
        Needs.COUNTING,
        "serialised keys, 订单",
        k ->
            asList(
                java.increment(k), java.increment(k, 10), objects.hasKey(k), java.get(k, 0, -1)));
    check(
        Needs.EXPIRY,
        "a day's numbers",
        k ->
            asList(
                java.increment(k),
                objects.expireAt(k, FAR),
                java.increment(k),
                objects.expire(k, HOUR),
                hours(objects.getExpire(k)),
                objects.expire(k, MOMENT),
                goes(() -> objects.getExpire(k)),
                java.increment(k)));
    check(
        Needs.REDIS,
        "RedisAtomicLong set back",
        k -> asList(text.increment(k, 2000), new RedisAtomicLong(k, factory, 1000)));
    check(Needs.REDIS, "compareAndSet", k -> new RedisAtomicLong(k, factory).compareAndSet(0, 5));
    check(Needs.REDIS, "delete", k -> asList(text.increment(k), strings.delete(k)));
    check(
        Needs.REDIS,
        "script",
        k -> strings.execute(RedisScript.of(SCRIPT, Long.class), List.of(k)));
  }

  /** With its cache, Redisson sends a script's SHA-1. Without, as older ones do, its text. */
  private void redisson(boolean cachesScripts) throws InterruptedException {
    client = cachesScripts ? "Redisson" : "Redisson without its script cache";
    var config = new Config().setUseScriptCache(cachesScripts);
    config.useSingleServer().setAddress("redis://" + HOST + ":" + port).setTimeout(PATIENCE_MS);
    RedissonClient r = Redisson.create(config);
    check(
        Needs.COUNTING,
        "RAtomicLong",
        k -> {
          var n = r.getAtomicLong(k);
          return asList(n.get(), n.isExists(), n.incrementAndGet(), n.getAndAdd(5), n.get());
        });
    check(
        Needs.COUNTING,
        "set",
        k -> {
          r.getAtomicLong(k).set(1000);
          return r.getAtomicLong(k).incrementAndGet();
        });
    check(
        Needs.COUNTING,
        "compareAndSet",
        k -> {
          var n = r.getAtomicLong(k);
          return asList(n.compareAndSet(0, 500), n.compareAndSet(0, 500), n.incrementAndGet());
        });
    check(
        Needs.COUNTING,
        "expire in a batch",
        k -> {
          var batch = r.createBatch();
          var next = batch.getAtomicLong(k).incrementAndGetAsync();
          var isSet = batch.getAtomicLong(k).expireAsync(HOUR);
          batch.execute();
          return asList(next.get(), isSet.get());
        });
    check(
        Needs.EXPIRY,
        "expire",
        k -> {
          var n = r.getAtomicLong(k);
          return asList(
              n.incrementAndGet(),
              n.expire(FAR),
              n.expireIfNotSet(HOUR),
              n.getExpireTime(),
              n.clearExpire(),
              n.expire(MOMENT),
              goes(n::remainTimeToLive),
              n.incrementAndGet());
        });
    check(Needs.REDIS, "getAndDelete", k -> r.getAtomicLong(k).getAndDelete());
    check(Needs.REDIS, "setIfLess", k -> r.getAtomicLong(k).setIfLess(5, 9));
    check(Needs.REDIS, "RLock", k -> r.getLock(k).tryLock());
    r.shutdown(0, 60, SECONDS);
  }
}
