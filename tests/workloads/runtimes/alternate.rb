# frozen_string_literal: true

# usage: alternate.rb MODE GATE: as alternate.py, with the modes that are defined here.

def left
  File.exist?('/auscult-none/left')
end

def right
  File.exist?('/auscult-none/right')
end

def calls
  300.times do
    left # calls left
    right # calls right
  end
end

def threads
  50.times do
    Thread.new { left }.join
    Thread.new { right }.join
  end
end

def compiled
  1000.upto(1299) do |i|
    source = "def f#{i}#{"\n" * (i % 7)}\nFile.exist?('/auscult-none/f#{i}/#{2 + (i % 7)}')\nend\nf#{i}"
    Object.new.instance_eval(source, 'compiled', 1)
    GC.start if (i % 20).zero?
  end
end

def siblings
  1000.upto(1019) do |i|
    source = "class F#{i}; def f#{i}\nFile.exist?('/auscult-none/f#{i}/2')\nend; end\nF#{i}.new.f#{i}"
    GC.start # so that each gets the same addresses
    Process.wait(fork { TOPLEVEL_BINDING.eval(source, 'compiled', 1) })
  end
end

$stdout.sync = true
puts "ready #{Process.pid}"
File.read(ARGV[1])
send(ARGV[0])
puts 'done'
File.read(ARGV[1])
