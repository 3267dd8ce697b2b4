package dev.nivis.spring;

/** A framework that knows the application's entities. */
interface Orm {
  /** The type of the beans through which it writes. */
  Class<?> factoryType();

  /** Starts the generators of its entities, and adds the primary keys that they fill. */
  void survey(ColumnCheck check);
}
