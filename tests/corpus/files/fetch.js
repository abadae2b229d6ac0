const ask = (id) => fetch("https://api.test/echo", { method: "POST", body: id }).then((r) => r.text());

Promise.all([1, 2, 3].map(() => ask(`${Math.random()}`))).then(console.log);
