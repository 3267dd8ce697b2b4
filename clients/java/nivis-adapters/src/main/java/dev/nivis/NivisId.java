package dev.nivis;

import dev.nivis.hibernate.NivisGenerator;
import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.hibernate.annotations.IdGeneratorType;
import org.hibernate.annotations.ValueGenerationType;

/**
 * Fills a field with an ID when MyBatis, MyBatis-Plus or Hibernate inserts its entity. The field
 * need not be the primary key, and an entity may have several.
 *
 * <pre>
 * &#64;NivisId(value = "orders", key = "userId") Long id;
 * &#64;NivisId("invoices") String invoiceNumber;
 * </pre>
 *
 * <p>The field is a {@code long} or {@code int}, boxed or not, a {@code BigInteger}, a {@code
 * BigDecimal} or a {@code String}. An ID that it cannot hold exactly fails the insert. A field that
 * already has a value keeps it; null, empty text and a primitive 0 count as no value.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.FIELD)
// Where Hibernate is absent, the JVM ignores these two.
@IdGeneratorType(NivisGenerator.class)
@ValueGenerationType(generatedBy = NivisGenerator.class)
public @interface NivisId {
  /** The name of a generator of any kind. Without one, the application's default is used. */
  String value() default "";

  /**
   * The property that holds the key of a gene, an order number or a serial. It is read through its
   * getter if it has one, may be a path such as {@code customer.id}, and may itself be a {@code
   * NivisId}.
   */
  String key() default "";
}
