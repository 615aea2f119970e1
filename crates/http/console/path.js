/** @type {(id: string) => import("./types.d.ts").View} */
export const pathView = (id) => ({ title: id, draw: () => Promise.resolve(id) });
