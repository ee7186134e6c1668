# frozen_string_literal: true

# extension.rb digest|gvl: prints "ready PID" and stays in C extensions for a minute.
#
# digest: a thread's `checksum` runs Digest's C code, in a block that StringIO's C code has called.
# gvl: thread "holder" sleeps in the C library with the GVL, so that "waiter" cannot go on.

def checksum(text)
  Digest::SHA256.new.update(text)
end

def ready
  puts "ready #{Process.pid}"
  $stdout.flush
end

if ARGV[0] == 'digest'
  require 'digest/sha2'
  require 'stringio'
  text = 'x' * 1_000_000
  deadline = Time.now + 60
  ready
  Thread.new { StringIO.new("a\n").each_line { checksum(text) while Time.now < deadline } }.join
else
  require 'fiddle'
  doze = Fiddle::Function.new(Fiddle::Handle::DEFAULT['sleep'], [Fiddle::TYPE_INT], Fiddle::TYPE_INT, need_gvl: true)
  Thread.new { loop { Thread.pass } }.name = 'waiter'
  Thread.main.name = 'holder'
  ready
  Thread.pass
  doze.call(60)
end
