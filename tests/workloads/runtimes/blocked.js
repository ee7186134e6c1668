// node --allow-natives-syntax blocked.js: blocks one worker thread in each way and in each kind of
// code, and the main thread too. Each first writes V8's own stack trace to a file NAME.trace, as
// lines of "TYPE|FUNCTION FILE:LINE", and its id to NAME.tid. Prints "ready PID".
// It needs a FIFO called "fifo".
const fs = require('fs');
const path = require('path');
const vm = require('vm');
const { Worker, isMainThread, workerData } = require('worker_threads');

const name = isMainThread ? 'main' : workerData;
const cell = new Int32Array(new SharedArrayBuffer(4));
const state = { blocks: false };
const native = (text) => new Function('f', `return %${text}(f)`);
const prepare = native('PrepareFunctionForOptimization');
const neverOptimize = native('NeverOptimizeFunction');
const hasMaglev = process.config.variables.v8_enable_maglev;

// Only Node 18 lists its binding runMicrotasks.
const isOnStack = (site) => !site.isAsync() && site.getFunctionName() !== 'runMicrotasks';
Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (error, sites) => sites.filter(isOnStack).map((site) =>
  `${site.getTypeName()}|${site.getFunctionName() || '<anonymous>'} ` +
  `${path.basename(site.getScriptNameOrSourceURL() || '')}:${site.getLineNumber()}\n`).join('');

// It is called from the very call that blocks, while that reads its arguments.
function save() {
  const error = {};
  Error.captureStackTrace(error, save);
  fs.writeFileSync(`${name}.tid`, path.basename(fs.readlinkSync('/proc/thread-self')));
  fs.writeFileSync(`${name}.part`, error.stack);
  fs.renameSync(`${name}.part`, `${name}.trace`);
  return 0;
}

let beforeBlocking = () => {};
function block() {
  if (!state.blocks) return;
  beforeBlocking();
  Atomics.wait(cell, 0, { valueOf: save });
}
neverOptimize(block);

// The empty lines would show a position that is one call off.
function innermost(n) {
  n = Math.abs(n) + 1;

  block();

  return n + 1;
}

function middle(n) {
  n = innermost(n);

  return n * 2;
}

function outer(n) {
  n = Math.abs(n);

  return middle(n) + 1;
}

function Till() {}
Till.prototype.outer = outer;

function optimized() {
  const isMaglev = hasMaglev && name.startsWith('maglev');
  [innermost, middle, outer].forEach((f) => prepare(f));
  for (let i = 0; i < 50; i++) outer(i);
  native(isMaglev ? 'OptimizeMaglevOnNextCall' : 'OptimizeFunctionOnNextCall')(outer);
  outer(1);
  if (name.endsWith('Discarded')) beforeBlocking = () => native('DeoptimizeFunction')(outer);
  state.blocks = true;
  new Till().outer(2);
}

// So many captured variables go into a hash table, and so many locals need wide operands.
const variables = Array.from({ length: 300 }, (_, i) => `v${i}`);
const wide = vm.runInThisContext(`(function wide(call) {\r\n  let ${variables.join(' = 70000, ')};
  let ${variables.map((v) => `local_${v} = ${v}`)};\u2028  call(() => [${variables}], local_v299);
})`, { filename: 'wide.js', lineOffset: 100 });

class Cart {
  constructor() {
    this.checkout();
  }

  checkout() {
    this.total;
  }

  get total() {
    return Cart.größe();
  }

  static größe() {
    const holder = { items: {} };
    holder.items.inferred = function () {
      (0, eval)('(function evaluated(f) {\n\nf() })\n//# sourceURL=made.js')(block);
    };
    [1].forEach(() => generate().next());

    function* generate() {
      yield wide(holder.items.inferred);
    }
  }
}

class Basket extends Cart {}

const ways = {
  async interpreted() {
    await null;
    state.blocks = true;
    new Basket();
  },
  baseline() {
    [wide, innermost, middle, outer].forEach(native('CompileBaseline'));
    state.blocks = true;
    wide(function 関数() { outer(1); });
  },
  maglev: optimized,
  maglevDiscarded: optimized,
  turbofan: optimized,
  turbofanDiscarded: optimized,
};

if (isMainThread) {
  const poll = setInterval(function readFifo() {
    if (!Object.keys(ways).every((way) => fs.existsSync(`${way}.trace`))) return;
    clearInterval(poll);
    console.log(`ready ${process.pid}`);
    fs.openSync('fifo', save());
  }, 10);
  for (const way of Object.keys(ways)) new Worker(__filename, { workerData: way });
} else {
  ways[name]();
}
