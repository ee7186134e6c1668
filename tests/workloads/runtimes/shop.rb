# frozen_string_literal: true

# shop.rb busy|deadlock: prints "ready PID" and runs for a minute.
#
# busy: checkout spends 70 % in price_items and 30 % in add_tax; a thread sleeps in await_orders.
# deadlock: threads "refund" and "restock" each hold one Mutex and want the other.

TILL = Mutex.new
STOCK = Mutex.new

def burn(rounds)
  total = 0
  rounds.times { |i| total += i * i }
  total
end

def price_items
  burn(70_000)
end

def add_tax
  burn(30_000)
end

def checkout(deadline)
  while Time.now < deadline
    price_items
    add_tax
  end
end

def await_orders
  sleep 60
end

def refund
  TILL.synchronize do
    Thread.pass until STOCK.locked?
    STOCK.synchronize { puts 'refunded' }
  end
end

def restock
  STOCK.synchronize do
    Thread.pass until TILL.locked?
    TILL.synchronize { puts 'restocked' }
  end
end

busy = ARGV[0] == 'busy'
threads = (busy ? %w[await_orders] : %w[refund restock]).map do |job|
  Thread.new { send(job) }.tap { |thread| thread.name = job }
end
Thread.pass until threads.all?(&:stop?)
puts "ready #{Process.pid}"
$stdout.flush
busy ? checkout(Time.now + 60) : sleep(60)
