package dev.nivis.jackson;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.databind.BeanDescription;
import com.fasterxml.jackson.databind.JavaType;
import com.fasterxml.jackson.databind.JsonSerializer;
import com.fasterxml.jackson.databind.SerializationConfig;
import com.fasterxml.jackson.databind.SerializerProvider;
import com.fasterxml.jackson.databind.module.SimpleModule;
import com.fasterxml.jackson.databind.ser.BeanPropertyWriter;
import com.fasterxml.jackson.databind.ser.BeanSerializerModifier;
import dev.nivis.NivisId;
import java.io.IOException;
import java.util.Collection;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Makes Jackson 2 write IDs as strings, since JavaScript rounds numbers above 2<sup>53</sup>.
 * Jackson reads such strings back by itself.
 *
 * <p>An ID is a {@code long} property, or an array or collection of them, that is marked {@link
 * NivisId} or named like an ID. Other numbers stay numbers, and a property with a serializer or a
 * {@code JsonFormat} of its own is left alone.
 */
public final class NivisJackson2Module extends SimpleModule {
  private static final long serialVersionUID = 1;

  /**
   * Takes for IDs the properties named {@code id} or {@code ids}, or ending so, as in {@code
   * userId} and {@code user_ids}.
   */
  public NivisJackson2Module() {
    this(IdProperties.NAMES);
  }

  /** Takes for IDs the properties whose whole name in JSON matches {@code names}. */
  public NivisJackson2Module(Pattern names) {
    super("nivis");
    setSerializerModifier(new Modifier(new IdProperties(names)));
  }

  private static final class Modifier extends BeanSerializerModifier {
    private static final long serialVersionUID = 1;

    private final IdProperties ids;

    Modifier(IdProperties ids) {
      this.ids = ids;
    }

    @Override
    public List<BeanPropertyWriter> changeProperties(
        SerializationConfig config, BeanDescription bean, List<BeanPropertyWriter> properties) {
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

  private static final class AsText extends JsonSerializer<Object> {
    @Override
    public void serialize(Object value, JsonGenerator json, SerializerProvider context)
        throws IOException {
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
    public boolean isEmpty(SerializerProvider context, Object value) {
      Collection<?> items = IdProperties.items(value);
      return items != null && items.isEmpty();
    }
  }
}
