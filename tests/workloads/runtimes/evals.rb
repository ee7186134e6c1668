# frozen_string_literal: true

# evals.rb: prints "ready PID", and for a minute compiles, runs and drops methods, so that their
# addresses are reused. Method mN is always at line N of fN.rb.

puts "ready #{Process.pid}"
$stdout.flush
deadline = Time.now + 60
(1..5000).cycle do |number|
  # rubocop:disable Style/EvalWithLocation
  Class.new.class_eval("def m#{number} = 3000.times { |item| item }; new", "f#{number}.rb", number).send("m#{number}")
  # rubocop:enable Style/EvalWithLocation
  GC.compact if (number % 500).zero?
  break if Time.now > deadline
end
