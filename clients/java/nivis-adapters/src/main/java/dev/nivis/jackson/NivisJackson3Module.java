package dev.nivis.jackson;

import com.fasterxml.jackson.annotation.JsonFormat;
import dev.nivis.NivisId;
import java.util.Collection;
import java.util.List;
import java.util.regex.Pattern;
import tools.jackson.core.JsonGenerator;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.SerializationConfig;
import tools.jackson.databind.SerializationContext;
import tools.jackson.databind.ValueSerializer;
import tools.jackson.databind.module.SimpleModule;
import tools.jackson.databind.ser.BeanPropertyWriter;
import tools.jackson.databind.ser.ValueSerializerModifier;

/** Makes Jackson 3 write IDs as strings, by the rules of {@link NivisJackson2Module}. */
public final class NivisJackson3Module extends SimpleModule {
  private static final long serialVersionUID = 1;

  /**
   * Takes for IDs the properties named {@code id} or {@code ids}, or ending so, as in {@code
   * userId} and {@code user_ids}.
   */
  public NivisJackson3Module() {
    this(IdProperties.NAMES);
  }

  /** Takes for IDs the properties whose whole name in JSON matches {@code names}. */
  public NivisJackson3Module(Pattern names) {
    super("nivis");
    setSerializerModifier(new Modifier(new IdProperties(names)));
  }

  private static final class Modifier extends ValueSerializerModifier {
    private static final long serialVersionUID = 1;

    private final IdProperties ids;

    Modifier(IdProperties ids) {
      this.ids = ids;
    }

    @Override
    public List<BeanPropertyWriter> changeProperties(
        SerializationConfig config,
        BeanDescription.Supplier bean,
        List<BeanPropertyWriter> properties) {
      for (BeanPropertyWriter property : properties) {
        JavaType type = property.getType();
        Class<?> item =
            (type.isArrayType() || type.isCollectionLikeType() ? type.getContentType() : type)
                .getRawClass();
        boolean isSpokenFor =
            property.hasSerializer()
                || property.getTypeSerializer() != null
                || property.getAnnotation(JsonFormat.class) != null;
        if (!isSpokenFor
            && ids.includes(
                property.getName(), item, property.getAnnotation(NivisId.class) != null)) {
          property.assignSerializer(new AsText());
        }
      }
      return properties;
    }
  }

  private static final class AsText extends ValueSerializer<Object> {
    @Override
    public void serialize(Object value, JsonGenerator json, SerializationContext context) {
      Collection<?> items = IdProperties.items(value);
      if (items == null) {
        json.writeString(value.toString());
        return;
      }
      json.writeStartArray();
      for (Object item : items) {
        if (item == null) {
          json.writeNull();
        } else {
          json.writeString(item.toString());
        }
      }
      json.writeEndArray();
    }

    @Override
    public boolean isEmpty(SerializationContext context, Object value) {
      Collection<?> items = IdProperties.items(value);
      return items != null && items.isEmpty();
    }
  }
}
