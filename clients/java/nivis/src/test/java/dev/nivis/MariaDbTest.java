package dev.nivis;

class MariaDbTest extends MySqlConformance {
  @Override
  Server start() throws Exception {
    return new Server(Server.Product.MARIADB);
  }
}
