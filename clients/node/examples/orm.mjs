// Adds 201 users to users.db with TypeORM, and prints the IDs of all that it holds.
import sqlite from "libsql";
import { connect } from "nivis";
import { DataSource, EntitySchema } from "typeorm";

const ids = connect(process.env.NIVIS_SERVERS).snowflake("snowflake");

const User = new EntitySchema({
  name: "user",
  columns: {
    id: { type: "bigint", primary: true, transformer: { to: (id) => id, from: BigInt } },
    name: { type: "text" },
  },
});

const db = await new DataSource({
  type: "better-sqlite3",
  prepareDatabase: (connection) => connection.defaultSafeIntegers(true), // or SQLite's driver rounds IDs
  driver: sqlite,
  database: "users.db",
  entities: [User],
}).initialize();

db.subscribers.push({
  async beforeInsert({ entity, metadata }) {
    if (metadata.name === "user") entity.id ??= await ids.nextId();
  },
});

await db.query("CREATE TABLE IF NOT EXISTS user (id bigint PRIMARY KEY NOT NULL, name text NOT NULL)");
const users = db.getRepository(User);
const first = await users.save({ name: "first" });
await users.insert(Array.from({ length: 200 }, () => ({ name: "another" })));

const found = await users.findOneByOrFail({ id: first.id });
if (found.id !== first.id) throw new Error(`saved ${first.id}, but read ${found.id}`);
console.log((await users.find()).map((user) => user.id).join("\n"));
await db.destroy();
