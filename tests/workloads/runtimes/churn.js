// node --expose-gc churn.js: prints "ready PID". For a minute it runs new functions and makes
// much garbage, so that closures and code move and their addresses are reused.
//
// Script N has outer_N, which calls only a closure middle_N, which calls only leaf_N. They are on
// lines 1, 2 and 3 of script_N.js, and only run() calls outer_N. Now and then leaf_N looks for a
// file called "missing".
const fs = require('fs');
const vm = require('vm');

function compile(n) {
  return vm.runInThisContext(
    `(function () { function outer_${n}(k) { let s = 0; for (let i = 0; i < k; i++) s += make()(i); return s; }
      const make = () => function middle_${n}(i) { return leaf_${n}(i) + 1; };
      function leaf_${n}(i) { const a = []; for (let j = 0; j < 20; j++) a[j] = { i, j }; globalThis.keep(a, i); return a.length; }
      return outer_${n}; })()`, { filename: `script_${n}.js` });
}

globalThis.keep = (array, i) => {
  globalThis.kept = array;
  if (i % 400 === 0) fs.existsSync('missing');
};

function run(outer, rounds) {
  return outer(rounds);
}

console.log(`ready ${process.pid}`);
for (let n = 0, end = Date.now() + 60000; Date.now() < end; n++) {
  run(compile(n), n % 8 ? 500 : 40000);
  if (n % 16 === 0) globalThis.gc();
}
