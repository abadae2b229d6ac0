const fs = require("fs");

const start = Date.now();
let ticks = 0;
const timer = setInterval(() => {
    console.log("tick", Math.random(), Date.now() - start);
    if (++ticks === 3) clearInterval(timer);
}, 20);
setTimeout(() => Promise.resolve().then(() => fs.writeFileSync("done", `${Date.now()}\n`)), 90);
