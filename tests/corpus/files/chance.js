const crypto = require("crypto");

console.log(Math.random(), Math.random(), crypto.randomUUID(), new Date().toISOString());
