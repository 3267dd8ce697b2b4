// The parts of the server's replies that the page reads. /openapi.json describes them in full.

interface Visitor {
  name: string;
  may_see_status: boolean;
  may_decode: boolean;
  generators: string[];
  layouts: string[];
}

interface Confirmed {
  age_ms: number | null;
  code: string | null;
  problem: string | null;
}

interface StoreHealth extends Confirmed {
  part: "store" | "window_store" | "witness";
  at: string | null;
  state: "ok" | "down" | "lost_writes" | "closed" | "unwritable";
}

interface StoredCounter {
  name: string;
  kind: string;
  next: string;
  fallen: boolean;
  vanished: boolean;
  retired?: boolean;
}

interface GeneratorReport {
  name: string;
  kind: string;
  state: "idle" | "ready" | "degraded" | "unavailable" | "retired";
  code: string | null;
  problem: string | null;
  issued: string;
  window: {
    workers: number[];
    left_ms: number;
    lead_ms: number;
    lag_ms: number;
    free_workers: number;
    end: string;
  } | null;
  counter: {
    ordering: string;
    ranges: { first: string; last: string }[];
    fallen: boolean;
    period_used: number | null;
  } | null;
}

interface Health {
  status: "ready" | "degraded" | "unready" | "stopping";
  version: string;
  uptime_ms: number;
  connections: number;
  issued: string;
  rate: number | null;
  stores: StoreHealth[];
  counters: Confirmed & { total: number; fallen: number; named: StoredCounter[] };
  generators: { total: number; troubled: number; named: GeneratorReport[] };
}

interface Found extends GeneratorReport {
  origin: "generator" | "tag" | "serial_counter";
  rate: number | null;
  stored: StoredCounter | null;
}

interface SearchPage {
  total: number;
  store: Confirmed;
  found: Found[];
  next: string | null;
}

interface WorkerRow {
  generator: string;
  worker: number;
  state: "held" | "released" | "lapsed";
  host: string;
  pid: number;
  client?: string;
  since: string;
  until: string;
}

interface WorkerPage {
  workers: WorkerRow[];
  next: string | null;
}

type Holder =
  { status: "held"; host: string; pid: number; client?: string } | { status: "nobody" | "forgotten" | "unknown" };

interface Decoded {
  id: string;
  layout: string;
  time: string | null;
  fields: Record<string, string | number>;
  assumed?: boolean;
  alternatives?: { layout: string; time: string }[];
  worker_id?: number;
  generator?: string | null;
  guess?: boolean;
  holder?: Holder;
  other_generators?: { generator: string; time?: string | null }[];
  remarks?: { code: string; text: string }[];
  bits?: { name: string; bits: number; value: string }[];
}

interface DecodedIds {
  ids: (Decoded | { id: string; error: string })[];
}
