package dev.nivis;

class H2Test extends Conformance {
  @Override
  Site newSite() {
    return Site.h2();
  }
}
