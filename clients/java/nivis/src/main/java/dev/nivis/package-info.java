/**
 * Unique IDs in the application's own process, granted by its own database. Start at {@link
 * dev.nivis.Nivis}.
 *
 * <p>A <i>store</i> is the database that keeps grants. A <i>grant</i> is what it has durably set
 * aside for one process: a <i>window</i>, which is a worker id up to a time, or a <i>range</i> of a
 * counter's values. No ID is issued outside a grant.
 */
package dev.nivis;
