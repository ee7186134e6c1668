# frozen_string_literal: true

# locks.rb: prints "ready PID" and runs for a minute.
# Threads wait on a queue and a condition variable, and three take turns to accept. Once the file
# "contend" exists, others compete for one Mutex, and wait for a busy owner's.
require 'socket'

def work_under(mutex, rounds)
  loop { mutex.synchronize { rounds.times { sleep 0.005 } } }
end

turn, guard, till, stock = Array.new(4) { Mutex.new }
server = TCPServer.new('127.0.0.1', 0)
Thread.new { Queue.new.pop }
Thread.new { guard.synchronize { ConditionVariable.new.wait(guard) } }
3.times { Thread.new { turn.synchronize { server.accept } } }
$stdout.sync = true
puts "ready #{Process.pid}"

finish = Time.now + 60
sleep 0.1 until File.exist?('contend') || Time.now > finish
4.times do
  Thread.new { work_under(till, 1) }
  Thread.new { work_under(stock, 100_000) }
end
puts 'contending'
sleep [finish - Time.now, 0].max
