// Loads the model, decodes the photos and runs it, apart from the page so that the page stays responsive.
// Resizing, normalising and calibrating are inside the model.

const STRIP = 256; // rows that are drawn at a time: a phone refuses a canvas as large as its own photos
const THUMBNAIL = 208;
let about, ort, session;

async function load() {
  const files = [about.files["model.onnx"], about.files["runtime.wasm"]];
  const total = files[0].bytes + files[1].bytes;
  let loaded = 0;
  const download = async ({ address }) => {
    const response = await fetch(address), parts = [];
    if (!response.ok) throw new Error(`the server answered ${response.status} for ${address.split("?")[0]}`);
    for (let part, reader = response.body.getReader(); !(part = await reader.read()).done; ) {
      parts.push(part.value);
      postMessage({ loaded: (loaded += part.value.length), total });
    }
    return new Blob(parts).arrayBuffer();
  };
  const [model, wasmBinary] = await Promise.all(files.map(download));
  ort = await import(`./${about.files["runtime.js"].address}`);
  Object.assign(ort.env.wasm, { wasmBinary, numThreads: 1 }); // threads need headers that a static host does not send
  session = await ort.InferenceSession.create(model, { logSeverityLevel: 3 });
  return {};
}

// Upright, and in sRGB. Training heeds a PNG's colour profile but not its gamma, which a browser would apply.
async function decode(file) {
  const start = new TextDecoder("latin1").decode(await file.slice(0, 65536).arrayBuffer());
  const isPlainPng = start.startsWith("PNG", 1) && !start.split("IDAT")[0].includes("iCCP");
  const options = { colorSpaceConversion: isPlainPng ? "none" : "default" };
  const bitmap = await createImageBitmap(file, options).catch(() => {
    throw new Error("it is damaged, or is no image that this browser reads");
  });
  return { bitmap, isJpeg: start.startsWith("\xff\xd8") };
}

// 1 × 3 × height × width, with any transparency composed on white.
function pixelsOf(bitmap) {
  const { width, height } = bitmap, area = width * height;
  if (area > 250e6) throw new Error("it has over 250 megapixels");
  const planes = new Uint8ClampedArray(3 * area);
  const canvas = new OffscreenCanvas(width, STRIP).getContext("2d", { willReadFrequently: true });
  let clear = 0, partly = 0;
  for (let top = 0; top < height; top += STRIP) {
    canvas.clearRect(0, 0, width, STRIP);
    canvas.drawImage(bitmap, 0, -top);
    const { data } = canvas.getImageData(0, 0, width, Math.min(STRIP, height - top));
    for (let from = 0, to = top * width; from < data.length; from += 4, to++) {
      const alpha = data[from + 3];
      if (alpha === 0) clear++;
      else if (alpha < 255) partly++;
      for (let band = 0; band < 3; band++) planes[band * area + to] = (data[from + band] * alpha) / 255 + 255 - alpha;
    }
  }
  if (!about.allows_loss && (2 * partly > area || clear === area)) throw new Error("nearly all of it is transparent");
  return { planes, height, width };
}

// For a model that was trained on JPEGs which were decoded at a half, a quarter or an eighth of their size.
function reduced({ planes, height, width }, [leastHeight, leastWidth]) {
  const scale = [8, 4, 2].find((each) => height >= each * leastHeight && width >= each * leastWidth) ?? 1;
  const rows = Math.ceil(height / scale), columns = Math.ceil(width / scale), sums = new Uint16Array(3 * rows * columns);
  for (let band = 0; band < 3; band++) {
    for (let y = 0; y < rows * scale; y++) {
      const from = (band * height + Math.min(y, height - 1)) * width, to = (band * rows + Math.floor(y / scale)) * columns;
      for (let x = 0; x < columns * scale; x++) sums[to + Math.floor(x / scale)] += planes[from + Math.min(x, width - 1)];
    }
  }
  return { planes: Uint8ClampedArray.from(sums, (sum) => sum / scale ** 2), height: rows, width: columns };
}

function thumbnailOf(bitmap) {
  const scale = THUMBNAIL / Math.max(bitmap.width, bitmap.height);
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

async function predict({ file, cells }) {
  const { bitmap, isJpeg } = await decode(file);
  try {
    const whole = pixelsOf(bitmap);
    const { planes, height, width } = isJpeg && about.decode_size ? reduced(whole, about.decode_size) : whole;
    const feed = { images: new ort.Tensor("uint8", new Uint8Array(planes.buffer), [1, 3, height, width]) };
    about.columns.forEach(([name, kind], at) => {
      const number = kind === "date" ? Date.parse(cells[at]) / 86_400_000 : parseFloat(cells[at]); // NaN if it is empty
      feed[name] = Array.isArray(kind) ? new ort.Tensor("string", [cells[at]], [1]) : new ort.Tensor("float32", [number], [1]);
    });
    const outputs = Object.entries(await session.run(feed)).map(([name, { data }]) => [name, Array.from(data, Number)]);
    return { outputs: Object.fromEntries(outputs), thumbnail: await thumbnailOf(bitmap) };
  } finally {
    bitmap.close();
  }
}

let done = Promise.resolve(); // one message at a time, so that only one photo is ever in memory
onmessage = ({ data }) => {
  about ??= data.about;
  const [work, fault] = data.about ? [load, "failed"] : [predict, "error"];
  done = done
    .then(() => (data.about || session) && work(data))
    .catch((error) => ({ [fault]: error.message || String(error) }))
    .then((result) => result && postMessage(result));
};
