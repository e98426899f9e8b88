// A folder goes to the server as a zip, so that its files are grouped into studies just as a zip's are.
// An upload is { name, file } or { name, members }, and a member is { path, file }.
const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  for (let bit = 0; bit < 8; bit++) byte = (byte >>> 1) ^ (byte & 1 ? 0xedb88320 : 0);
  return byte;
});
const fileUpload = (file) => ({ name: file.name, file });

function chosenFolder(files) {
  const members = [...files].map((file) => ({ path: file.webkitRelativePath, file }));
  return members.length ? [{ name: members[0].path.split("/")[0], members }] : [];
}

// The items must be taken before the first wait, since the browser empties them when the event ends.
function droppedUploads(transfer) {
  return Promise.all([...transfer.items].filter((item) => item.kind === "file").map(async (item) => {
    const entry = item.webkitGetAsEntry();
    if (!entry?.isDirectory) return fileUpload(item.getAsFile());
    return { name: entry.name, members: await membersOf(entry).catch(() => null) };
  }));
}

async function membersOf(entry) {
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await new Promise((...settle) => entry.file(...settle)) }];
  const reader = entry.createReader(), members = [];
  for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    members.push(await Promise.all(some.map(membersOf)));
  }
  return members.flat(2);
}

function crc32(bytes) {
  let crc = -1;
  for (let at = 0; at < bytes.length; at++) crc = (crc >>> 8) ^ CRC_TABLE[(crc ^ bytes[at]) & 255];
  return ~crc >>> 0;
}

// Little-endian numbers, each given with its size in bytes.
function packed(...fields) {
  return Uint8Array.from(fields.flatMap(([value, size]) => Array.from({ length: size }, (_, at) => (at < 4 ? value >>> (8 * at) : 0))));
}

// A zip without compression (PKWARE's APPNOTE, 4.3), of under 4 GB.
async function zipOf(members) {
  const VERSION = [20, 2], UTF8_NAMES = [0x800, 2], STORED = [0, 2], JANUARY_1980 = [0x210000, 4];
  const content = [], directory = [];
  let offset = 0;
  for (const { path, file } of members) {
    const name = new TextEncoder().encode(path), crc = crc32(new Uint8Array(await file.arrayBuffer()));
    const shared = [VERSION, UTF8_NAMES, STORED, JANUARY_1980, [crc, 4], [file.size, 4], [file.size, 4], [name.length, 2], [0, 2]];
    const header = packed([0x04034b50, 4], ...shared);
    content.push(header, name, file);
    directory.push(packed([0x02014b50, 4], VERSION, ...shared, [0, 10], [offset, 4]), name);
    offset += header.length + name.length + file.size;
  }
  const listing = new Blob(directory), count = [members.length, 2];
  return new Blob([...content, listing, packed([0x06054b50, 4], [0, 4], count, count, [listing.size, 4], [offset, 4], [0, 2])]);
}
