/** Where calls go and how they are labelled. */

export interface Settings {
  url: string;
  token: string | undefined;
  env: string | undefined;
  agent: string | undefined;
  enabled: boolean;
  chaos: boolean;
  /** Who decides on faults, if not the daemon at `url`. */
  chaosUrl: string | undefined;
  maxQueueBytes: number;
}

let current: Settings | undefined;

/** Reads the environment at first use, so that a .env file loaded after the import counts. */
export function settings(): Settings {
  return (current ??= {
    url: variable("URL") ?? "http://127.0.0.1:7433",
    token: variable("TOKEN"),
    env: variable("ENV"),
    agent: variable("AGENT"),
    enabled: !isOn("DISABLED"),
    chaos: isOn("CHAOS"),
    chaosUrl: variable("CHAOS_URL"),
    maxQueueBytes: 16 << 20,
  });
}

/** Overrides the SHAPEWATCH_* environment variables. What is not given stays as it is. */
export function configure(overrides: Partial<Settings>): void {
  const given = Object.entries(overrides as object).filter(([, value]) => value !== undefined);
  current = { ...settings(), ...Object.fromEntries(given) };
}

function variable(name: string): string | undefined {
  return process.env[`SHAPEWATCH_${name}`]?.trim() || undefined;
}

function isOn(name: string): boolean {
  return /^(1|true|yes|on)$/i.test(variable(name) ?? "");
}
