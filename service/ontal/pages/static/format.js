// Numbers and classes as people read them.

/** 75.5 is "1:15.5", and 3675 is "1:01:15.0". */
export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const [hours, minutes] = [Math.floor(tenths / 36000), Math.floor(tenths / 600) % 60];
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** A rough length of time: "40 s", "12 min" or "3.5 h". */
export function span(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** The colour of a model's nth class. Neighbours are far apart, and all suit both themes. */
export const classColor = (index) => `oklch(0.68 0.16 ${(255 + index * 137.5) % 360})`;
