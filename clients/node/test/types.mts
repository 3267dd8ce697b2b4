// It is compiled against the installed package, with no other declarations at hand.
import { type Client, NivisError, connect } from "nivis";

const client: Client = connect(["http://127.0.0.1:8080"], { timeoutMs: 1000 });
export const id: Promise<bigint> = client.snowflake("snowflake").nextId();
export const text: Promise<string> = client.order("order").nextId(42n);
export const code: string = new NivisError("closed", "").code;
// @ts-expect-error A gene needs a key.
client.gene("gene").nextIdSync();
