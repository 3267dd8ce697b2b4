// Prints an ID of each kind, from the servers in NIVIS_SERVERS.
import { connect } from "nivis";

const servers = process.env.NIVIS_SERVERS; // http://ids-1:8080,http://ids-2:8080
const client = connect(servers, { token: process.env.NIVIS_TOKEN });
const id = await client.snowflake("snowflake").nextId(); // a bigint

const gene = await client.gene("gene").nextId(1000004);
const count = await client.segment("segment").nextId();
const order = await client.order("order").nextId(42);
console.log([id, gene, count, order].join("\n"));
