// The parts of the computer's answers that the console uses.

export interface Identity {
  user: string;
  computer: string;
  /** Present if the computer has replicas. */
  replicas?: object;
}

export interface Warning {
  warning: string;
  message: string;
}

export interface Computer {
  name: string;
  id: string;
  site: string;
  router: boolean;
  founder: boolean;
  addresses: string[];
  via: string[];
  links: Record<string, number>;
  version: string;
  reachable: boolean;
  connected_to: string[];
}

export interface Status {
  name: string;
  started_at: string;
  messages: number;
  bytes: number;
  quota: number | null;
  report_queue: string | null;
  connected_to: string[];
  discards: Record<string, number>;
  problems: Warning[];
}

export interface Replica {
  name: string;
  role: string;
  here: boolean;
  address: string;
  reachable: boolean;
  lag: number | null;
  last_error: string | null;
  term: number | null;
}

export interface Link {
  peer: string;
  up: boolean;
  since: string | null;
  transport: string | null;
  round_trip_seconds: number | null;
  bytes_sent: number;
  bytes_received: number;
  last_error: string | null;
}

export interface Outgoing {
  destination: string;
  state: string;
  next_hop: string | null;
  unsent: number;
  unacknowledged: number;
  awaiting_receipt: number;
  last_error: string | null;
  oldest_age_seconds: number | null;
}

export interface Survey {
  computer: Computer;
  unanswered: string | null;
  problems: Warning[];
  dead_letters: number;
  outgoing: Outgoing[];
  replicas_down: Replica[];
}

export interface Queue {
  path: string;
  format_name: string;
  kind: string;
  label: string;
  transactional: boolean;
  journal: boolean;
  quota: number | null;
  retry_limit: number | null;
  ordered_by: string | null;
  messages: number;
  scheduled: number;
  bytes: number;
  locked_messages: number;
  readers: number;
  oldest_age_seconds: number | null;
  journal_messages: number;
  subqueues: { name: string; messages: number }[];
}

export interface Topic {
  path: string;
  format_name: string;
  transactional: boolean;
  subscriber_count: number;
  /** Absent in a list of topics. */
  subscribers?: Subscriber[];
}

export interface Subscriber {
  queue: string;
  subscribed_by: string;
  label: string | null;
  headers: Record<string, string>;
  quota: number | null;
  behind: boolean;
  waiting: number;
  waiting_bytes: number;
  oldest_age_seconds: number | null;
  discarded: number;
  last_discarded_at: string | null;
  via: string[];
  problem: string | null;
}

export interface Message {
  id: string;
  lookup_id: string;
  class: string;
  reason: string | null;
  in_doubt: boolean;
  label: string;
  priority: number;
  text: string | null;
  body_base64: string;
  extension_base64: string;
  correlation_id: string | null;
  headers: Record<string, string | number | bigint | boolean>;
  group: string | null;
  topic: string | null;
  copy_of: string | null;
  deliver_at: string | null;
  destination: string;
  source_computer: string;
  sealed: boolean;
  arrived_at: string;
}

export interface Sighting {
  kind: string;
  computer: string;
  at: string;
  hop: number;
  destination: string;
  topic: string | null;
  queue: string | null;
  lookup_id: string | null;
  next_hop: string | null;
  waited_seconds: number | null;
  decision: string | null;
  class: string | null;
  reason: string | null;
  in_doubt: boolean;
}

export interface Journey {
  id: string;
  history: Sighting[];
  copies: Sighting[];
  unasked: { computer: string; reason: string }[];
}

export interface Route {
  destination: string;
  hops: { computer: string; reached: boolean; decision: string | null; problem: string | null }[];
  arrived: boolean;
}

export type Child = Node | string | false | null | undefined | Child[];

export interface AuditRecord {
  id: number;
  at: string;
  computer: string;
  user: string | null;
  action: string;
  target: string;
  detail: string;
  outcome: string;
  error: string | null;
  count: number;
  from: { way: string; address: string | null; token: string | null; relayed_by: string | null };
}

export interface AuditPage {
  records: AuditRecord[];
  next: string | null;
  unasked: { computer: string; reason: string }[];
}

export interface FleetComputer {
  computer: string;
  state: string;
  reason: string | null;
  version: number;
  drift: string[];
  kept: string[];
  software: string;
  tags: string[];
  reachable: boolean;
  last_seen_at: string | null;
}

export interface FleetStatus {
  version: number;
  applied_by: string | null;
  applied_at: string | null;
  warnings: Warning[];
  computers: FleetComputer[];
}

/** A page of the console. */
export interface View {
  title: string;
  /** The least time between refreshes, in milliseconds, if not the usual. */
  pause?: number;
  /** Asks the computer, and draws the answer. It is called again and again. */
  draw(): Promise<Child>;
  /** Runs once what was drawn is on the page. */
  drawn?(): void;
}
