# frozen_string_literal: true

# blocked.rb [fork]: blocks a thread in each of many ways, and prints "ready PID".
#
# Before that it prints each thread's backtrace, as lines of "THREAD<tab>LABEL FILE:LINE". With
# `fork`, a child does all that.

require 'json'
require 'monitor'
require 'stringio'

module Store
  # Each kind of frame that Ruby has.
  class Shelf
    def initialize(wait: false)
      sleep if wait
    end

    def self.in_class_method = new(wait: true)

    def in_blocks
      [1].each_with_index { { a: 1 }.map { 2.times { sleep } } }
    end

    def in_clauses
      raise 'empty'
    rescue RuntimeError
      begin
        raise 'still empty'
      ensure
        sleep
      end
    end

    define_method(:in_defined_method) { 'a'.match?(/a/) && send(:by_alias) }

    def in_eval
      instance_eval('-> { sleep }.call', 'template.erb', 70_000) # rubocop:disable Style/EvalWithLocation
    end

    def in_recursion(depth = 300) = depth.zero? ? sleep : in_recursion(depth - 1)

    def in_fiber = Fiber.new { größe }.resume

    def größe
      'a' =~ /a/ && proc { sleep }.call
    end
    alias by_alias größe

    # Its line table has several blocks.
    class_eval "def in_long_method(n = 0)\n#{"n += 1\n" * 700}sleep\n#{"n += 1\n" * 9}end", __FILE__, __LINE__
  end
end

# JSON's C code calls `to_s`, which here is a method in C too.
class Label
  alias to_s sleep
  public :to_s
end

HELD = Mutex.new.lock
ENTERED = Monitor.new.tap(&:enter)
shelf = Store::Shelf.new
jobs = %w[in_blocks in_clauses in_defined_method in_eval in_recursion in_fiber in_long_method]
       .to_h { |name| [name, -> { shelf.public_send(name) }] }
threads = {}
jobs.update(
  'a name that is too long for the kernel' => -> { Store::Shelf.in_class_method },
  'extensions' => -> { StringIO.new("a\n").each_line { JSON.generate([Label.new]) } },
  'queue' => -> { Queue.new.pop },
  'sized_queue' => -> { SizedQueue.new(1).shift },
  'full_queue' => -> { SizedQueue.new(1) << 1 << 2 },
  'condition' => -> { Mutex.new.then { |lock| lock.synchronize { ConditionVariable.new.wait(lock) } } },
  'monitor_condition' => -> { Monitor.new.then { |lock| lock.synchronize { lock.new_cond.wait } } },
  'mutex' => -> { HELD.lock },
  'monitor' => -> { ENTERED.synchronize { puts 'entered' } },
  'join' => -> { threads['mutex'].join },
  'timed_join' => -> { threads['mutex'].join(600) },
  'pipe' => -> { IO.pipe.then { |ends| ends.first.read(1) } }
)

if ARGV[0] == 'fork' && (child = fork)
  Process.wait(child)
  exit
end
jobs.each { |name, job| (threads[name] = Thread.new { job.call }).name = name }
Thread.main.name = 'main'
Thread.new do
  Thread.pass until [Thread.main, *threads.values].all?(&:stop?)
  [Thread.main, *threads.values].each do |thread|
    thread.backtrace_locations.each { |at| puts "#{thread.name}\t#{at.label} #{File.basename(at.path)}:#{at.lineno}" }
  end
  puts "ready #{Process.pid}"
  $stdout.flush
end
sleep 60
