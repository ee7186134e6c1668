# frozen_string_literal: true

# churn.rb: makes millions of short calls a second, for a minute, after it has printed "ready PID".
#
# Its stacks are known: each method calls only those whose names start with its own, and the methods
# in C that stand in its text. Some calls end by `break`, `return` or an exception.

def a11(number) = number + 1
def a12(number) = number.to_s
def a1(number) = a11(number) + a12(number).size
def a(number) = a1(number) + 1

def b11(number) = number.digits
def b1(number) = 2.times { b11(number) }
def b(number) = b1(number) + 1

def c11(number) = number * 3
def c1(number) = [number, 1].each { |item| break c11(item) }
def c2(number) = number.gcd(12)
def c(number) = c1(number) + c2(number)

def d1(number) = yield(number)
def d2(number) = number - 1
def d(number) = d1(number) { |item| return d2(item) }

def e11(number) = raise(STOP, cause: nil) || number
def e1(number) = e11(number) + 1

def e(number)
  e1(number)
rescue StopIteration
  number
end

def churn(deadline)
  count = 0
  while (count += 1) % 4096 != 0 || Time.now < deadline
    a(count)
    b(count)
    c(count)
    d(count)
    e(count) if count % 16 == 1
  end
end

STOP = StopIteration.new.tap { |error| error.set_backtrace([]) }
puts "ready #{Process.pid}"
$stdout.flush
churn(Time.now + 60)
