using System;
using System.Diagnostics;
using System.Linq;
using System.Net.Http;
using System.Threading;
using System.Threading.Tasks;

namespace Postroad.Messaging.Http
{
    /// <summary>The addresses of a computer's replicas, and which of them is in use.</summary>
    internal sealed class Addresses
    {
        /// <summary>How often a replica that owes an answer is asked whether it runs.</summary>
        private static readonly TimeSpan ProbePeriod = TimeSpan.FromMilliseconds(500);
        private static readonly TimeSpan ProbeTime = TimeSpan.FromSeconds(1);

        private readonly Uri[] all;
        private readonly HttpClient http;
        /// <summary>The latest check of each address, which all calls that wait there share.</summary>
        private readonly Task<bool>[] checks;
        private readonly Stopwatch[] sinceCheck;
        private int current;

        internal Addresses(Uri[] all, HttpClient http)
        {
            this.all = all;
            this.http = http;
            checks = Array.ConvertAll(all, address => Task.FromResult(false));
            sinceCheck = Array.ConvertAll(all, address => Stopwatch.StartNew());
        }

        internal int Count => all.Length;

        internal Uri Current => all[Volatile.Read(ref current)];

        /// <summary>Goes on to the next, unless another call has left this one already.</summary>
        internal void Leave(Uri address)
        {
            var place = Array.IndexOf(all, address);
            Interlocked.CompareExchange(ref current, (place + 1) % all.Length, place);
        }

        /// <summary>
        /// Waits until a call ends, or is to be given up for another address. A slow answer is no
        /// reason, since a receive may wait for long.
        /// </summary>
        internal async Task<bool> FallsSilentAsync(Uri address, Task call)
        {
            while (all.Length > 1 && !call.IsCompleted)
            {
                using (var timer = new CancellationTokenSource())
                {
                    await Task.WhenAny(call, Task.Delay(ProbePeriod, timer.Token)).ConfigureAwait(false);
                    timer.Cancel();
                }
                if (!call.IsCompleted)
                {
                    var check = SharedCheck(Array.IndexOf(all, address));
                    await Task.WhenAny(call, check).ConfigureAwait(false);
                    if (!call.IsCompleted && await check.ConfigureAwait(false))
                    {
                        return true;
                    }
                }
            }
            return false;
        }

        private Task<bool> SharedCheck(int place)
        {
            lock (checks)
            {
                if (checks[place].IsCompleted && sinceCheck[place].Elapsed >= ProbePeriod)
                {
                    sinceCheck[place].Restart();
                    checks[place] = Task.Run(() => IsReplacedAsync(place));
                }
                return checks[place];
            }
        }

        /// <summary>Silence counts only if another replica is ready, since the line or this program may be what is slow.</summary>
        private async Task<bool> IsReplacedAsync(int place)
        {
            if (await ProbeAsync(all[place], "healthz").ConfigureAwait(false) != null)
            {
                return false;
            }
            foreach (var other in Enumerable.Range(place + 1, all.Length - 1).Select(next => next % all.Length))
            {
                if (await ProbeAsync(all[other], "readyz").ConfigureAwait(false) == true)
                {
                    Interlocked.CompareExchange(ref current, other, place);
                    return true;
                }
            }
            return false;
        }

        /// <summary>Whether the answer is a success; null if none comes.</summary>
        private async Task<bool?> ProbeAsync(Uri address, string path)
        {
            try
            {
                using (var limit = new CancellationTokenSource(ProbeTime))
                using (var answer = await http.GetAsync(new Uri(address, path), limit.Token).ConfigureAwait(false))
                {
                    return answer.IsSuccessStatusCode;
                }
            }
            catch (Exception failure) when (Errors.IsOfTheLine(failure))
            {
                return null;
            }
        }
    }
}
