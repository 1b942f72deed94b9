// Figures and tables as files.

const PRINT_DPI = 300;
const SCREEN_DPI = 96;
// The PNG chunk that states 300 dpi (11,811 pixels a metre), and where the header before it ends.
const PNG_DENSITY = new Uint8Array([
  0, 0, 0, 9, 112, 72, 89, 115, 0, 0, 46, 35, 0, 0, 46, 35, 1, 120, 165, 63, 118,
]);
const PNG_HEADER = 33;
const SHEET_ROWS = 1048576;

function save(blob, name) {
  const link = make("a", { href: URL.createObjectURL(blob), download: `${document.title} ${name}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

async function asPng(address) {
  const image = make("img", { src: address });
  await image.decode();
  const [width, height] = [image.width, image.height].map((side) => Math.round((side * PRINT_DPI) / SCREEN_DPI));
  const canvas = make("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  const png = await new Promise((done) => canvas.toBlob(done));
  return new Blob([png.slice(0, PNG_HEADER), PNG_DENSITY, png.slice(PNG_HEADER)], { type: "image/png" });
}

// `address` gives the figure as the data address of an SVG.
function offerFigure(figure, address) {
  const asSvg = (text) => new Blob([decodeURIComponent(text.slice(text.indexOf(",") + 1))], { type: "image/svg+xml" });
  const offer = (text, ending, convert) =>
    button(text, async () => save(await convert(await address()), `${figure.dataset.name}.${ending}`), {
      ariaLabel: `Download ${figure.dataset.name} as ${text}`,
    });
  const offers = [offer("SVG", "svg", asSvg), offer(`PNG, ${PRINT_DPI} dpi`, "png", asPng)];
  figure.querySelector("figcaption").append(make("span", { className: "downloads" }, ...offers));
}

// A spreadsheet would run a cell that starts with one of these signs as a formula.
function asCsv(lines) {
  const cell = (value) => {
    if (value === null || Number.isFinite(value)) return value ?? "";
    const text = String(value);
    return `"${(/^\s*[=+\-@]|^[\t\r\n]/.test(text) ? "'" : "") + text.replaceAll('"', '""')}"`;
  };
  const rows = Array.from(lines, (line) => line.map(cell).join(",") + "\r\n");
  return new Blob(["\ufeff", rows.join("")], { type: "text/csv" });
}

// Here every cell has a type, so SEPT2 becomes no date and a long id loses no digit.
function asWorkbook(lines) {
  const escape = (text) =>
    text
      .replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`)
      .replace(/[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\da-f]{4}_)/gi, (sign) => {
        return `_x${sign.charCodeAt(0).toString(16).padStart(4, "0")}_`;
      });
  const cell = (value) => {
    if (Number.isFinite(value)) return `<c><v>${value}</v></c>`;
    return value === null ? "<c/>" : `<c t="inlineStr"><is><t xml:space="preserve">${escape(String(value))}</t></is></c>`;
  };
  const base = "http://schemas.openxmlformats.org";
  const [main, related] = [`${base}/spreadsheetml/2006/main`, `${base}/officeDocument/2006/relationships`];
  const link = (type, target) =>
    `<Relationships xmlns="${base}/package/2006/relationships">` +
    `<Relationship Id="a" Type="${related}/${type}" Target="${target}"/></Relationships>`;
  const part = (name, type) =>
    `<Override PartName="/xl/${name}.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.${type}+xml"/>`;
  const rows = Array.from(lines, (line) => `<row>${line.map(cell).join("")}</row>`);
  return zipped({
    "[Content_Types].xml":
      `<Types xmlns="${base}/package/2006/content-types">` +
      '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>' +
      `${part("workbook", "sheet.main")}${part("sheet", "worksheet")}</Types>`,
    "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": link("worksheet", "sheet.xml"),
    "xl/workbook.xml": `<workbook xmlns="${main}" xmlns:r="${related}"><sheets><sheet name="gmnbio" sheetId="1" r:id="a"/></sheets></workbook>`,
    "xl/sheet.xml": `<worksheet xmlns="${main}"><sheetData>${rows.join("")}</sheetData></worksheet>`,
  });
}

// A gzip stream holds all that a ZIP entry needs: the deflated bytes, their checksum and their length.
async function zipped(files) {
  const words = (...values) => new Uint16Array(values);
  const longs = (...values) => new Uint32Array(values);
  const [entries, directory] = [[], []];
  for (const [name, text] of Object.entries(files)) {
    const gzip = await new Response(new Blob([text]).stream().pipeThrough(new CompressionStream("gzip"))).blob();
    const [body, checksum, length] = [gzip.slice(10, -8), gzip.slice(-8, -4), gzip.slice(-4)];
    const about = [words(20, 0, 8, 0, 33), checksum, longs(body.size), length, words(name.length, 0)];
    directory.push("PK\x01\x02", words(20), ...about, words(0, 0, 0), longs(0, new Blob(entries).size), name);
    entries.push("PK\x03\x04", ...about, name, body);
  }
  const count = Object.keys(files).length;
  const end = ["PK\x05\x06", words(0, 0, count, count), longs(new Blob(directory).size, new Blob(entries).size), words(0)];
  return new Blob([...entries, ...directory, ...end]);
}
