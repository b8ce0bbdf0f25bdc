"use strict";

const AXIS = { automargin: true, gridcolor: "#eceef2", zeroline: false, title: { standoff: 6 } };
const TEMPLATE = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#626c7a" },
    margin: { l: 8, r: 8, t: 10, b: 8 },
    legend: { orientation: "h", traceorder: "normal", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    xaxis: AXIS,
    yaxis: { ...AXIS, ticklabelstandoff: 4 },
  },
};

function startPlayer(element) {
  const { pictures, panes, captions, stepMs, times } = JSON.parse(element.dataset.player);
  const [button, slider, caption] = element.querySelector(".controls").children;
  // Every step has its own image, decoded once, so that stepping never flashes.
  const layers = [...element.querySelectorAll(".pane")].flatMap((pane, at) =>
    panes[at].map((layer, depth) =>
      layer.map((place) =>
        pane.appendChild(Object.assign(new Image(), { src: pictures[place], alt: "", className: depth ? "overlay" : "" })),
      ),
    ),
  );
  const sound = element.querySelector("audio");
  let timer = null;

  function show(step) {
    for (const images of layers) images.forEach((image, at) => (image.hidden = at !== step));
    slider.value = step;
    caption.textContent = captions[step];
    // A chart that lists where each step lies on its x axis gets its first shape moved there.
    for (const plot of element.closest("article").querySelectorAll(".plot")) {
      const x = plot.layout?.meta?.steps?.[step];
      if (x !== undefined) Plotly.relayout(plot, { "shapes[0].x0": x, "shapes[0].x1": x });
    }
  }

  function play(on) {
    clearInterval(timer);
    timer = on ? setInterval(() => show((slider.valueAsNumber + 1) % captions.length), stepMs) : null;
    button.textContent = on ? "Pause" : "Play";
  }

  // While the sound plays, it is the clock.
  function follow() {
    if (timer !== null) return;
    show(Math.max(0, times.findLastIndex((time) => time <= sound.currentTime)));
    if (!sound.paused) requestAnimationFrame(() => sound.paused || follow());
  }

  button.addEventListener("click", () => {
    sound?.pause();
    play(timer === null);
  });
  slider.addEventListener("input", () => {
    sound?.pause();
    play(false);
    show(slider.valueAsNumber);
  });
  sound?.addEventListener("play", () => {
    play(false);
    follow();
  });
  sound?.addEventListener("seeked", follow);
  show(0);
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
}

async function drawPlots() {
  for (const element of document.querySelectorAll(".plot")) {
    const { data, layout } = JSON.parse(element.dataset.figure);
    await Plotly.newPlot(element, data, { ...layout, template: TEMPLATE }, { displayModeBar: false, responsive: true });
    await new Promise((resume) => setTimeout(resume)); // Lets the page paint and scroll between charts.
  }
  document.body.dataset.drawn = "";
}

document.querySelectorAll(".player").forEach(startPlayer);
drawPlots();
