// usage: alternate.js calls GATE: as alternate.py. NODE_ROUNDS may ask for fewer calls.
'use strict';

const fs = require('fs');

function left() {
  fs.existsSync('/auscult-none/left');
}

function right() {
  fs.existsSync('/auscult-none/right');
}

function calls() {
  for (let i = 0; i < (process.env.NODE_ROUNDS ?? 300); i++) {
    left(); // calls left
    right(); // calls right
  }
}

fs.writeSync(1, `ready ${process.pid}\n`);
fs.readFileSync(process.argv[3]);
calls();
fs.writeSync(1, 'done\n');
fs.readFileSync(process.argv[3]);
