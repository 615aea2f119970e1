using System;
using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Security.Authentication;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>The address of a computer's HTTP API, and a user's token for it. Safe for many threads.</summary>
    public sealed class PostroadConnection
    {
        private const string UsualAddress = "http://127.0.0.1:7802";
        /// <summary>In milliseconds.</summary>
        private const int FirstPause = 20;
        /// <summary>How long an answer may take, beyond a wait that was asked for.</summary>
        private static readonly TimeSpan AnswerTime = TimeSpan.FromMinutes(2);
        /// <summary>Less than the time after which the computer closes an idle connection.</summary>
        private static readonly TimeSpan IdleTime = TimeSpan.FromSeconds(20);
        private static readonly object DefaultLock = new object();
        [AllowNull, MaybeNull]
        private static PostroadConnection chosen;

        private readonly Addresses addresses;
        private readonly HttpClient http;
        private readonly string token;

        /// <param name="address">Such as <c>https://hq.example:7802</c>. For a computer with replicas, one for each, separated by commas.</param>
        /// <param name="token">From <c>postroad user token NAME</c>.</param>
        /// <param name="handler">For a private certificate authority or a proxy.</param>
        public PostroadConnection(string address, string token, [AllowNull] HttpMessageHandler handler = null)
        {
            var all = (address ?? "").Split(',').Select(Parse).Distinct().ToArray();
            this.token = (token ?? "").Trim();
            if (this.token.Length == 0 || !Array.TrueForAll(this.token.ToCharArray(), c => c > ' ' && c <= '~'))
            {
                throw new ArgumentException("That is not a token; make one with `postroad user token NAME`.", nameof(token));
            }
            http = new HttpClient(handler ?? Handler(all)) { Timeout = Timeout.InfiniteTimeSpan };
            addresses = new Addresses(all, http);
        }

        /// <summary>
        /// Tells of something amiss in an operation that succeeded, such as a send to an unknown
        /// computer. The same goes to <see cref="Trace"/>.
        /// </summary>
        public event Action<string> Warning = delegate { };

        /// <summary>The same as <see cref="Warning"/>, with a code for programs, such as <c>transaction_mismatch</c>.</summary>
        public event EventHandler<WarningEventArgs> WarningReceived = delegate { };

        /// <summary>
        /// What queues use unless they are given another. Until it is set, it is made from the
        /// environment variables <c>POSTROAD_URL</c> and <c>POSTROAD_TOKEN</c>.
        /// </summary>
        public static PostroadConnection Default
        {
            get
            {
                lock (DefaultLock)
                {
                    return chosen ?? (chosen = FromEnvironment());
                }
            }
            set
            {
                lock (DefaultLock)
                {
                    chosen = value;
                }
            }
        }

        /// <summary>Of several, the one that is in use.</summary>
        public Uri Address => addresses.Current;

        /// <summary>How long a call is tried again while the computer cannot be reached; 15 seconds unless set.</summary>
        public TimeSpan RetryTime { get; set; } = TimeSpan.FromSeconds(15);

        /// <summary>
        /// How long the computer keeps the transactions and locks of a program that has died or is
        /// stopped in a debugger; 30 seconds unless set.
        /// </summary>
        public TimeSpan LeaseTime { get; set; } = TimeSpan.FromSeconds(30);

        internal async Task<Json> CallAsync(Request request, CancellationToken cancellation = default(CancellationToken))
        {
            var failing = new Stopwatch();
            var uncertain = false;
            var noQuorum = default(MessageQueueException);
            var triedSinceNoQuorum = 0;
            for (var pause = FirstPause; ; pause = Math.Min(2 * pause, 1000))
            {
                var address = Address;
                try
                {
                    return await SendAsync(address, request, cancellation).ConfigureAwait(false);
                }
                catch (MessageQueueException failure)
                {
                    uncertain |= failure.Error == Errors.OutcomeUnknown;
                    failure.FollowsLostAnswer = uncertain;
                    failing.Start();
                    if (!failure.MayPass)
                    {
                        throw;
                    }
                    // Any replica may say so once, at a change of leader.
                    if (failure.Error == Errors.NoQuorum || (failure.Error == Errors.ServiceUnavailable && pause > FirstPause))
                    {
                        addresses.Leave(address);
                    }
                    // That replica may only be cut off from the others, so each of them gets a try.
                    noQuorum = failure.Error == Errors.NoQuorum ? failure : noQuorum;
                    var hasNoMajority = noQuorum != null && ++triedSinceNoQuorum >= addresses.Count;
                    if (hasNoMajority || failing.Elapsed >= RetryTime || (uncertain && !request.IsRepeatable))
                    {
                        if (uncertain && failure.Error != Errors.OutcomeUnknown)
                        {
                            throw LostAnswer(address, noQuorum ?? failure);
                        }
                        if (!uncertain && noQuorum != null)
                        {
                            throw noQuorum;
                        }
                        throw;
                    }
                }
                await Task.Delay(pause, cancellation).ConfigureAwait(false);
            }
        }

        /// <summary>For calls that only hasten or put off what a lease does by itself.</summary>
        internal async Task TryOnceAsync(Request request)
        {
            try
            {
                await SendAsync(Address, request, CancellationToken.None).ConfigureAwait(false);
            }
            catch (MessageQueueException failure)
            {
                Trace.TraceInformation("Postroad: " + failure.Message);
            }
        }

        internal void Warn(Json answer)
        {
            foreach (var warning in answer["warnings"].Items)
            {
                Trace.TraceWarning("Postroad: " + warning["message"].Text);
                Warning(warning["message"].Text);
                WarningReceived(this, new WarningEventArgs(warning));
            }
        }

        private static PostroadConnection FromEnvironment()
        {
            var address = Environment.GetEnvironmentVariable("POSTROAD_URL");
            var token = Environment.GetEnvironmentVariable("POSTROAD_TOKEN");
            if (string.IsNullOrWhiteSpace(token))
            {
                throw new InvalidOperationException(
                    "Postroad needs a token; set POSTROAD_TOKEN to one from `postroad user token NAME`, or set PostroadConnection.Default.");
            }
            return new PostroadConnection(string.IsNullOrWhiteSpace(address) ? UsualAddress : address, token);
        }

        private static Uri Parse(string address)
        {
            if (!Uri.TryCreate(address.Trim().TrimEnd('/') + "/", UriKind.Absolute, out var uri)
                || (uri.Scheme != Uri.UriSchemeHttp && uri.Scheme != Uri.UriSchemeHttps))
            {
                throw new ArgumentException($"\"{address}\" is not an HTTP address; write it like {UsualAddress}.", nameof(address));
            }
            return uri;
        }

        private static HttpMessageHandler Handler(Uri[] all)
        {
            var useProxy = !all.All(address => address.IsLoopback);
#if NETFRAMEWORK
            foreach (var address in all)
            {
                // The usual limit is two connections, and each waiting receive takes one.
                var point = ServicePointManager.FindServicePoint(address);
                point.ConnectionLimit = 1024;
                point.MaxIdleTime = (int)IdleTime.TotalMilliseconds;
                point.UseNagleAlgorithm = false;
            }
            return new HttpClientHandler { AllowAutoRedirect = false, UseProxy = useProxy };
#else
            return new SocketsHttpHandler { AllowAutoRedirect = false, UseProxy = useProxy, PooledConnectionIdleTimeout = IdleTime };
#endif
        }

        private static bool NeverLeft([AllowNull] Exception failure)
        {
            var socket = (failure as SocketException)?.SocketErrorCode;
            var web = (failure as WebException)?.Status;
            return socket == SocketError.ConnectionRefused || socket == SocketError.HostNotFound
                || web == WebExceptionStatus.ConnectFailure || web == WebExceptionStatus.NameResolutionFailure
                || failure is AuthenticationException
                || (failure != null && NeverLeft(failure.InnerException));
        }

        private async Task<Json> SendAsync(Uri address, Request request, CancellationToken cancellation)
        {
            using (var limit = CancellationTokenSource.CreateLinkedTokenSource(cancellation))
            using (var message = request.ToMessage(address, token))
            {
                limit.CancelAfter(request.Wait + AnswerTime);
                try
                {
                    var call = http.SendAsync(message, limit.Token);
                    if (await addresses.FallsSilentAsync(address, call).ConfigureAwait(false))
                    {
                        limit.Cancel();
                    }
                    using (var response = await call.ConfigureAwait(false))
                    {
                        return Read(address, response, await response.Content.ReadAsByteArrayAsync().ConfigureAwait(false));
                    }
                }
                catch (Exception failure) when (Errors.IsOfTheLine(failure))
                {
                    cancellation.ThrowIfCancellationRequested();
                    addresses.Leave(address);
                    throw !NeverLeft(failure) ? LostAnswer(address, failure) : new MessageQueueException(
                        MessageQueueErrorCode.ServiceNotAvailable,
                        Errors.ServiceUnavailable,
                        $"Postroad cannot be reached at {address} ({failure.GetBaseException().Message}), so nothing was done; start the computer, or correct the address.",
                        failure);
                }
            }
        }

        private Json Read(Uri address, HttpResponseMessage response, byte[] body)
        {
            try
            {
                var answer = Json.Parse(body);
                if (response.IsSuccessStatusCode)
                {
                    return answer;
                }
                if (!answer["msmq_code"].IsNull)
                {
                    var code = (MessageQueueErrorCode)Convert.ToInt32(answer["msmq_code"].Text, 16);
                    var hints = answer["hints"].Items.ConvertAll(hint => hint["action"].Text);
                    throw new MessageQueueException(code, answer["error"].Text, answer["detail"].Text) { Hints = hints };
                }
            }
            catch (FormatException)
            {
                // A page from a proxy, or from some other server.
            }
            var foreign = new MessageQueueException(
                MessageQueueErrorCode.ServiceNotAvailable,
                "protocol",
                $"The answer from {address} has status {(int)response.StatusCode} and is not Postroad's; give the address of a computer's HTTP API.");
            addresses.Leave(address);
            throw (int)response.StatusCode >= 500 ? LostAnswer(address, foreign) : foreign;
        }

        private static MessageQueueException LostAnswer(Uri address, Exception cause) => new MessageQueueException(
            MessageQueueErrorCode.ServiceNotAvailable,
            Errors.OutcomeUnknown,
            $"No answer came from Postroad at {address} ({cause.GetBaseException().Message}), so the operation may or may not have been done; look before you repeat it.",
            cause)
        { FollowsLostAnswer = true };
    }
}
