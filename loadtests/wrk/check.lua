-- Checks every answer, and prints one line of JSON after wrk's own summary.
--
--   wrk -t1 -c32 -d5s -s check.lua http://127.0.0.1:8080/default/hello/ -- $'Hello from Berth!\n'
--
-- Any further arguments are paths, which are requested in turn in place of the URL's.

local threads = {}

function setup(thread)
  threads[#threads + 1] = thread
end

-- The counters are globals so that `done` can read them from each thread.
function init(args)
  expected = args[1]
  ok, refused, wrong = 0, 0, 0
  local requests, turn = {}, 0
  for index = 2, #args do
    requests[index - 1] = wrk.format(nil, args[index])
  end
  -- With no such function, wrk builds its one request once.
  if #requests > 0 then
    request = function()
      turn = turn % #requests + 1
      return requests[turn]
    end
  end
end

function response(status, _, body)
  if status == 200 and body == expected then
    ok = ok + 1
  elseif status == 429 or status == 503 then
    refused = refused + 1
  else
    wrong = wrong + 1
  end
end

local function total(counter)
  local sum = 0
  for _, thread in ipairs(threads) do
    sum = sum + thread:get(counter)
  end
  return sum
end

function done(summary, latency)
  local failed = summary.errors
  local errors = total("wrong") + failed.connect + failed.read + failed.write + failed.timeout
  print(string.format(
    '{"ok":%d,"refused":%d,"errors":%d,"elapsed_us":%d,"p50_us":%d,"p99_us":%d}',
    total("ok"), total("refused"), errors, summary.duration,
    latency:percentile(50), latency:percentile(99)))
end
