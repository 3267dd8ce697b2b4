package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import dev.nivis.Nivis;
import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import dev.nivis.Settings;
import java.math.BigDecimal;
import java.math.BigInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** What {@link NivisId} means, whichever framework asks. It needs no Spring application. */
class FieldTest {
  private final Nivis nivis =
      Nivis.builder()
          .dataSource(new DriverManagerDataSource(App.database()))
          .generator("digits", Settings.kind("serial").set("pattern", "9{seq:3}"))
          .generator("padded", Settings.kind("serial").set("pattern", "{seq:3}"))
          .generator("keyed", Settings.kind("serial").set("pattern", "{key}/{seq:1}"))
          .open();
  private final NivisIds ids = new NivisIds(() -> nivis, "segment");

  @AfterEach
  void close() {
    nivis.close();
  }

  static class Base {
    @NivisId long inherited;
  }

  static class Types extends Base {
    @NivisId int small;
    @NivisId Integer boxed;
    @NivisId BigInteger big;
    @NivisId BigDecimal decimal;
    @NivisId String text = "";
    @NivisId Long kept = 0L;

    @NivisId("digits")
    Long serial;
  }

  @Test
  void everyTypeIsFilledAndAValueIsKept() {
    Types all = new Types();
    ids.fill(all);
    ids.fill(all);
    assertThat(
            new Object[] {
              all.small,
              all.boxed,
              all.big,
              all.decimal,
              all.text,
              all.inherited,
              all.kept,
              all.serial
            })
        .containsExactly(1, 2, BigInteger.valueOf(3), BigDecimal.valueOf(4), "5", 6L, 0L, 9001L);
  }

  enum Country {
    UK;

    @Override
    public String toString() {
      return "United Kingdom";
    }
  }

  static class Customer {
    public String getId() {
      return "77";
    }
  }

  static class Keys {
    @NivisId(value = "gene", key = "id")
    Long child;

    @NivisId(value = "gene", key = "customer.id")
    Long id;

    @NivisId(value = "order", key = "shop")
    String number;

    @NivisId(value = "keyed", key = "country")
    String invoice;

    Customer customer = new Customer();
    Country country = Country.UK;
    int shop = 42;
  }

  @Test
  void aKeyMayBeAPathAnEnumOrAnotherId() {
    Keys keys = new Keys();
    ids.fill(keys);
    assertThat(new long[] {keys.id % 128, keys.child % 128}).containsExactly(77, 77);
    assertThat(nivis.order("order").decode(keys.number).key()).isEqualTo("42");
    assertThat(keys.invoice).isEqualTo("UK/1");
  }

  private String refusal(Object entity) {
    return App.messages(() -> ids.fill(entity));
  }

  @Test
  @SuppressWarnings("UnusedVariable") // The fields are read by reflection.
  void aMistakeNamesTheFieldAndTheRemedy() {
    assertThat(
            refusal(
                new Object() {
                  @NivisId double id;
                }))
        .contains(".id: it cannot hold an ID");
    assertThat(
            refusal(
                new Object() {
                  @NivisId("snowflake")
                  int id;
                }))
        .contains("make the field a Long");
    assertThat(
            refusal(
                new Object() {
                  @NivisId("padded")
                  Long id;
                }))
        .contains("the ID 001 does not fit", "make the field a String");
    assertThat(
            refusal(
                new Object() {
                  @NivisId("gene")
                  Long id;
                }))
        .contains(".id: the gene \"gene\" needs a key");
    assertThat(
            refusal(
                new Object() {
                  @NivisId(key = "user")
                  Long id;

                  long user;
                }))
        .contains("takes no key");
    assertThat(
            refusal(
                new Object() {
                  @NivisId(value = "gene", key = "user_id")
                  Long id;
                }))
        .contains("has no property \"user_id\"");
    assertThat(
            refusal(
                new Object() {
                  @NivisId(value = "gene", key = "user")
                  Long id;

                  Long user;
                }))
        .contains("its key user is null");
    assertThat(
            refusal(
                new Object() {
                  @NivisId(value = "gene", key = "user")
                  Long id;

                  String user = "ann";
                }))
        .contains("\"ann\" is no whole number");
    assertThat(
            refusal(
                new Object() {
                  @NivisId(value = "gene", key = "id")
                  Long id;
                }))
        .contains("in a circle");
  }
}
