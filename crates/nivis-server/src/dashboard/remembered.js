/**
 * A text that outlasts a reload. Where the browser blocks storage, it lasts as long as the page.
 * @param {"localStorage" | "sessionStorage"} storage
 * @param {string} key
 */
export function remembered(storage, key) {
  /** @param {(storage: Storage) => string | null | void} use */
  const attempt = (use) => {
    try {
      return use(window[storage]) ?? "";
    } catch {
      return "";
    }
  };
  let value = attempt((storage) => storage.getItem(key));
  return {
    get: () => value,
    /** @param {string} text An empty one is forgotten. */
    set(text) {
      value = text;
      attempt((storage) => (text ? storage.setItem(key, text) : storage.removeItem(key)));
    },
  };
}
