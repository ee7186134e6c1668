// node wasm.js MILLISECONDS: prints "ready PID", and runs a WebAssembly function called "spinning",
// which counts down from its argument, for that much time on a CPU.
const bytes = Buffer.concat([
  Buffer.from('0061736d01000000' + '01050160017f00' + '03020100' + '070c0108', 'hex'),
  Buffer.from('spinning'),
  Buffer.from('0000' + '0a10010e00' + '0340200041016b22000d000b0b', 'hex'),
]);
const { spinning } = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;

console.log(`ready ${process.pid}`);
while (process.cpuUsage().user < process.argv[2] * 1000) spinning(1e6);
