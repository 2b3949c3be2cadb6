// The part of report.html that tells of the run. Any key of the report may be absent. Text goes in
// only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const whole = (number) => number.toLocaleString("en-US");
const brief = (number) => String(Number(number.toPrecision(4)));
const counted = (number, what) => `${whole(number)} ${what}${number === 1 ? "" : "s"}`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function table(rows) {
  const known = rows.filter((row) => row[1] !== undefined && row[1] !== null && row[1] !== "");
  const cell = (value) => make("td", {}, value instanceof Node ? value : String(value));
  return make("table", {}, ...known.map((row) => make("tr", {}, ...row.map(cell))));
}

function card(title, className, ...children) {
  byId("cards").append(make("section", { className }, make("h2", {}, title), ...children));
}

function lossCurve(losses) {
  const points = losses.map((loss, i) => [i, loss]).filter(([, loss]) => Number.isFinite(loss));
  const low = points.reduce((least, [, loss]) => Math.min(least, loss), Infinity);
  const high = points.reduce((most, [, loss]) => Math.max(most, loss), -Infinity);
  const x = (i) => 60 + (330 * i) / Math.max(losses.length - 1, 1);
  const y = (loss) => 170 - (160 * (loss - low)) / (high - low || 1);
  const label = (atX, atY, anchor, text) =>
    shape("text", { x: atX, y: atY, "text-anchor": anchor, fill: "#595959" }, text);
  const line = points.map(([i, loss]) => `${x(i)},${y(loss)}`).join(" ");
  return shape("svg", { viewBox: "0 0 400 200", role: "img", "aria-label": "Loss by epoch" },
    shape("path", { d: "M56 6V176H394", fill: "none", stroke: "#aaa" }),
    shape("polyline", { points: `${line} ${line.split(" ").at(-1)}`, fill: "none",
      stroke: "#0072b2", "stroke-width": 2, "stroke-linecap": "round" }),
    label(52, 14, "end", brief(high)), label(52, 174, "end", brief(low)),
    label(60, 192, "start", "1"), label(225, 192, "middle", "epoch"),
    label(392, 192, "end", whole(losses.length)));
}

function stageTable(report) {
  const longest = Math.max(...report.stages.map((stage) => stage.seconds), 1e-9);
  const bar = (seconds) =>
    make("div", { className: "bar", style: `width: ${(120 * seconds) / longest}px` });
  const rows = report.stages.map((s) => [s.name, `${s.seconds.toFixed(2)} s`, bar(s.seconds)]);
  return table([...rows, ["total", report.seconds && `${report.seconds.toFixed(2)} s`, ""]]);
}

const SCORES = {
  recall: "Neighbour recall: share of a cell's nearest neighbours that the map keeps",
  cpd: "Correlation of pairwise distances: how well the arrangement is kept",
};

const SOURCES = {
  neuralee: "Xiong et al. (2020). NeuralEE: a GPU-accelerated elastic embedding " +
    "dimensionality reduction method for visualizing large-scale scRNA-seq data. Frontiers in " +
    "Genetics, doi:10.3389/fgene.2020.00786.",
  ee: "Carreira-Perpiñán (2010). The elastic embedding algorithm for dimensionality reduction. " +
    "ICML.",
  entropic: "Vladymyrov and Carreira-Perpiñán (2013). Entropic affinities: properties and " +
    "efficient numerical computation. ICML.",
  spectral: "Vladymyrov and Carreira-Perpiñán (2012). Partial-Hessian strategies for fast " +
    "learning of nonlinear embeddings. ICML.",
  scanpy: "Wolf, Angerer and Theis (2018). SCANPY: large-scale single-cell gene expression data " +
    "analysis. Genome Biology 19, 15.",
  zheng: "Zheng et al. (2017). Massively parallel digital transcriptional profiling of single " +
    "cells. Nature Communications 8, 14049.",
  lle: "Roweis and Saul (2000). Nonlinear dimensionality reduction by locally linear embedding. " +
    "Science 290, 2323.",
  isomap: "Tenenbaum, de Silva and Langford (2000). A global geometric framework for nonlinear " +
    "dimensionality reduction. Science 290, 2319.",
  eigenmaps: "Belkin and Niyogi (2002). Laplacian eigenmaps and spectral techniques for " +
    "embedding and clustering. NIPS 14.",
  hlle: "Donoho and Grimes (2003). Hessian eigenmaps: locally linear embedding techniques for " +
    "high-dimensional data. PNAS 100, 5591.",
};

// A name in braces cites that source.
const RECIPES = {
  standard: "Expression values were prepared by the usual steps of scanpy {scanpy}.",
  zheng17: "Expression values were prepared as by Zheng et al. {zheng}.",
  paper: "Expression values were prepared as by Xiong et al. {neuralee}.",
  none: "The input values were used as they were.",
};

const METHODS = {
  neuralee: "NeuralEE {neuralee}, a neural network trained on the elastic embedding loss {ee} " +
    "with entropic affinities {entropic}",
  ee: "elastic embedding {ee} with entropic affinities {entropic}, minimised along the spectral " +
    "direction {spectral}",
  pca: "principal component analysis",
  lle: "locally linear embedding {lle}",
  isomap: "Isomap {isomap}",
  eigenmaps: "Laplacian eigenmaps {eigenmaps}",
  hlle: "Hessian locally linear embedding {hlle}",
};

function methodSentences(about) {
  const report = about.report;
  const method = { ...report.settings?.method };
  method.neighbors = report.neighbors ?? method.neighbors; // the number that "auto" became
  const cells = counted(about.cells, "cell");
  const program = `neuralee-stream ${report.program?.version ?? ""}`.trim();
  if (report.command === "map")
    return [`Using ${program}, we placed ${cells} on an existing map with a stored ` +
      "NeuralEE model {neuralee}."];
  const network = (method.method ?? "neuralee") === "neuralee";
  const wanted = network ? ["perplexity", "lambda", "attraction", "batch", "hidden", "seed"]
    : method.method === "ee" ? ["perplexity", "lambda", "seed"]
    : method.method === "pca" ? [] : ["neighbors"];
  const values = wanted.filter((name) => method[name] !== undefined).map((name) => `${name} ${method[name]}`);
  const reduced = report.recipe !== "none";
  return [
    RECIPES[report.recipe],
    reduced && report.genes && `We kept ${counted(report.genes, "gene")}.`,
    report.pcs && `The data were reduced to ${counted(report.pcs, "principal component")}.`,
    `Using ${program}, we embedded ${cells} in ${counted(about.dims, "dimension")} by ` +
      `${METHODS[method.method ?? "neuralee"]}${values.length ? ` (${values.join("; ")})` : ""}.`,
    network && method["train-on"] && "The network was trained on a subset and mapped every cell.",
    report.landmarks && `The method was approximated with ${counted(report.landmarks, "landmark")}.`,
    network && method.init && "Training went on from an earlier model.",
    network && report.steps && `Training took ${counted(report.steps, "step")} of Adam.`,
    report.refine_steps && `The places were then refined by ` +
      `${counted(report.refine_steps, "gradient step")} on the coordinates themselves.`,
  ];
}

function methodsCard(about) {
  const cited = [];
  const text = methodSentences(about).filter(Boolean).join(" ").replace(/\{(\w+)\}/g, (_, key) =>
    `[${cited.includes(key) ? cited.indexOf(key) + 1 : cited.push(key)}]`);
  card("Methods", "wide", make("p", { id: "methods" }, text),
    make("ol", {}, ...cited.map((key) => make("li", {}, SOURCES[key]))));
}

function settingsCard(report) {
  const groups = { ...report.settings, libraries: report.program?.libraries };
  const tables = Object.entries(groups).filter(([, values]) => values).map(([name, values]) => {
    const group = table(Object.entries(values));
    group.prepend(make("caption", {}, name));
    return group;
  });
  if (tables.length) card("Settings", "wide", make("div", { id: "settings" }, ...tables));
}

function tellOfRun(about) {
  const report = (about.report ??= {});
  const files = (report.inputs ?? []).map((path) => path.replace(/\/+$/, "").split("/").pop());
  const title = files.length > 3 ? `${files[0]} and ${files.length - 1} more` : files.join(", ");
  document.title = byId("title").textContent = title || "neuralee-stream";
  byId("summary").textContent = [
    counted(about.cells, "cell"),
    report.features && counted(report.features, "feature"),
    about.dims > 2 && `the first 2 of ${about.dims} dimensions`,
    report.device,
    report.seconds && `${report.seconds.toFixed(1)} s`,
    report.peak_memory_bytes && `${whole(Math.round(report.peak_memory_bytes / 2 ** 20))} MiB`,
  ].filter(Boolean).join(" · ");
  const leftOut = about.allColumns - about.columns.length;
  byId("notice").textContent = [
    about.shown < about.cells && `This page holds ${whole(about.shown)} of the cells: crowded ` +
      "areas are thinned, and the lasso saves only the cells shown. embedding.csv has them all.",
    leftOut > 0 && `${counted(leftOut, "annotation")} did not fit here; see embedding.h5ad.`,
  ].filter(Boolean).join(" ");
  byId("notice").hidden = !byId("notice").textContent;

  const scores = Object.entries(report.scores ?? {}).filter(([, value]) => Number.isFinite(value));
  if (scores.length)
    card("Scores", "", table(scores.map(([name, value]) =>
      [SCORES[name] ?? name, make("nobr", {}, value.toFixed(3))])));
  if (report.loss_by_epoch?.some(Number.isFinite)) {
    const method = report.settings?.method ?? {};
    const rises = Number(method["lambda-start"]) < Number(method.lambda);
    card("Loss", "", lossCurve(report.loss_by_epoch), make("p", { className: "quiet" },
      rises ? "The weight of the repulsion grows over the first half, and the loss with it." : ""));
  }
  if (report.stages?.length) card("Time by stage", "", stageTable(report));
  methodsCard(about);
  settingsCard(report);
}
