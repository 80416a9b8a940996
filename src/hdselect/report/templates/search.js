"use strict";
// The search of the variables' names, which ignores case and punctuation.
const ALPHANUMERIC = String.raw`[\p{L}\p{N}]`;
const PUNCTUATION = String.raw`[^\p{L}\p{N}]`;
const PUNCTUATION_RUN = new RegExp(`${PUNCTUATION}+`, "gu");
const normalize = (text) => text.normalize("NFKC").toLowerCase().trim();
const listNumbers = (text) => text.match(/\d+/g)?.join();

// A comma separates two search terms, unless some name contains both with that comma.
function splitTerms(query, names) {
  const terms = [];
  for (const fragment of normalize(query).split(",")) {
    const joined = `${terms.at(-1)},${fragment}`.trim();
    if (terms.at(-1)?.trim() && names.some((name) => name.includes(joined))) terms[terms.length - 1] = joined;
    else terms.push(fragment);
  }
  return terms.map((term) => term.trim()).filter(Boolean);
}

// Return a function from a normalised name to its rank for `term`: lower is closer, and Infinity is no match.
function createRanker(term) {
  const words = term.split(PUNCTUATION_RUN).filter(Boolean);
  if (!words.length) return (name) => (name.includes(term) ? 0 : Infinity);
  // Punctuation may stand anywhere, and must stand where the term has it between digits: 1.5 is not 15.
  const separated = words.join(" ").replace(/(?<!\d) | (?!\d)/g, "");
  const core = separated.split(" ").map((part) => [...part].join(`${PUNCTUATION}*`)).join(`${PUNCTUATION}+`);
  const wordStart = `(?<!${ALPHANUMERIC})`;
  const partEnd = String.raw`(\)?$| \()`; // A name can be "label (name)".
  const [anywhere, ...closerPatterns] = [
    core,
    `^${core}$`,
    String.raw`(^| \()${core}${partEnd}`,
    `${wordStart}${core}${partEnd}`, // After a prefix, as mir-22 is in hsa-mir-22.
    `${wordStart}${core}(?!${ALPHANUMERIC})`,
  ].map((source) => new RegExp(source, "u"));
  return (name) => {
    const match = name.match(anywhere);
    if (!match) return Infinity;
    if (name === term) return 0;
    // Punctuation at the term's ends, as in mir-22*, is part of the match, and so is removed from the name.
    const trimmed = name.replace(term, words.join("-"));
    const level = closerPatterns.findIndex((pattern) => pattern.test(trimmed));
    if (level < 0) return closerPatterns.length + 1;
    // Within a level, the term's own punctuation comes first, and then its own numbers: mir22 is nearer mir-22 than mir-2-2.
    if (name.includes(term)) return 1 + level;
    return 1 + level + (listNumbers(match[0]) === listNumbers(term) ? 0.3 : 0.6);
  };
}

// Return a function from a query to the rank of each of `names`, or to null for an empty query.
function createSearch(names) {
  const normalizedNames = names.map(normalize);
  let last = { query: "", ranks: null };
  return (query) => {
    if (query !== last.query) {
      const rankers = splitTerms(query, normalizedNames).map(createRanker);
      const getRank = (name) => rankers.reduce((best, rankName) => Math.min(best, rankName(name)), Infinity);
      last = { query, ranks: rankers.length ? normalizedNames.map(getRank) : null };
    }
    return last.ranks;
  };
}
