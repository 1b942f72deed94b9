// Brings the page to life. `data-ready` on the body says that it has finished.

(async () => {
  const data = JSON.parse(byId("data").textContent);
  for (const figure of document.querySelectorAll("figure.drawn")) offerFigure(figure, () => figure.querySelector("img").src);
  for (const number of data.player?.strip ?? []) {
    const { frames, captions, times } = data.player;
    const image = make("img", { src: frames[number], alt: captions[number] });
    byId("strip").append(make("figure", {}, image, make("figcaption", {}, times[number].toFixed(2))));
  }
  if (data.generated) showPlayer(byId("generated"), data.generated);
  const words = byId("command").textContent.split(/( )/);
  byId("command").replaceChildren(...words.map((word) => (word === " " ? word : make("span", {}, word))));
  byId("copy").onclick = async () => {
    getSelection().selectAllChildren(byId("command"));
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  };
  document.head.append(make("script", { textContent: new TextDecoder().decode(await inflate(data.plotly)) }));
  await showExplorer(data);
  document.body.dataset.ready = "";
})();
