// node idle.js: prints "ready PID" once libuv's pool has started and a worker thread runs. Then
// both event loops wait for a minute.
const { Worker } = require('worker_threads');

new Worker('setTimeout(() => {}, 60000)', { eval: true }).on('online', () =>
  require('fs').stat('.', () => console.log(`ready ${process.pid}`)));
