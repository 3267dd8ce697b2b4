package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonPropertyOrder;
import dev.nivis.NivisId;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;

/**
 * Spring Boot's own mapper, which is Jackson 2 before Spring Boot 4, and Jackson 3 from then on.
 */
public class JacksonTest {
  private static final long BIG = (1L << 53) + 1;

  @JsonPropertyOrder(alphabetic = true)
  public static class Sale {
    @JsonInclude(JsonInclude.Include.NON_EMPTY)
    public List<Long> couponIds = Collections.emptyList();

    public Long id = BIG;
    public long[] item_ids = {1};
    public List<Long> lineIds = Arrays.asList(2L, null);
    public long paid = BIG;
    public Long parentId;

    @JsonFormat(shape = JsonFormat.Shape.NUMBER)
    public long shopId = 3;

    @NivisId private long ticket = 4;
    public int typeId = 5;
    public long userId = 6;

    public long getTicket() {
      return ticket;
    }
  }

  private static Object call(App app, String method, Object... arguments) {
    try (ConfigurableApplicationContext context = app.with("Jackson").start()) {
      Object mapper =
          context.getBean(
              context.containsBean("jacksonJsonMapper")
                  ? "jacksonJsonMapper"
                  : "jacksonObjectMapper");
      return App.ask(Arrays.asList(mapper, arguments), "get(0)." + method);
    }
  }

  private static String json(String... keys) {
    return call(new App().keys(keys), "writeValueAsString(#root[1][0])", new Sale())
        .toString()
        .replace('"', '\'');
  }

  @Test
  void idsBecomeStringsAndOtherNumbersStay() {
    String json = json("nivis.json.ids-as-strings=true");
    assertThat(json)
        .isEqualTo(
            "{'id':'9007199254740993','item_ids':['1'],'lineIds':['2',null],'paid':9007199254740993,'parentId':null,'shopId':3,'ticket':'4','typeId':5,'userId':'6'}");
    Sale back =
        (Sale)
            call(
                new App().keys("nivis.json.ids-as-strings=true"),
                "readValue(#root[1][0], #root[1][1])",
                json.replace("993'", "995'").replace("'1'", "'7'").replace('\'', '"'),
                Sale.class);
    assertThat(new long[] {back.id, back.item_ids[0]}).containsExactly(BIG + 2, 7);
  }

  @Test
  void itIsOffUnlessAskedFor() {
    assertThat(json()).contains("'id':9007199254740993", "'ticket':4");
  }

  @Test
  void theRuleForNamesCanBeReplaced() {
    assertThat(json("nivis.json.ids-as-strings=true", "nivis.json.id-names=paid"))
        .contains("'paid':'9007199254740993'", "'userId':6", "'ticket':'4'");
  }
}
