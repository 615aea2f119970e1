using System;
using System.Net.Http;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging;
using static Tests.Portable;
using static Tests.Program;

namespace Tests
{
    /// <summary>Answers that are lost, and a computer that crashes.</summary>
    internal static class Faults
    {
        public static void ASendWhoseAnswerIsLostArrivesOnce()
        {
            var queue = Losing(Create(), "/messages", () => Ask("crash"));
            var message = Send(queue, "once");
            Same(new[] { "once" }, Labels(queue));
            Equal(message.Id, queue.Peek().Id);
        }

        public static void AMessageWhoseConfirmationIsLostIsReturned()
        {
            var queue = Losing(Create(), "/confirm", () => { });
            Send(queue, "only copy");
            Equal("only copy", queue.Receive(Patience).Label);
            IsEmpty(queue);
        }

        public static void AHolderIsToldWhenItsConfirmationIsInDoubt()
        {
            var queue = Losing(Create(), "/confirm", () => { });
            Send(queue, "handled");
            Equal("outcome_unknown", Throws<MessageQueueException>(queue.Hold(Patience).Confirm).Error);
            IsEmpty(queue);
        }

        public static void AMessageThatWasHeldAtACrashComesAgain()
        {
            var queue = Create();
            Send(queue, "half done");
            var held = queue.Hold(Patience);
            Ask("crash");
            Throws<MessageQueueException>(held.Confirm);
            Equal("half done", queue.Receive(Patience).Label);
        }

        public static void ACommitThatWasDoneBeforeACrashSucceeds()
        {
            var queue = Losing(Create(true), "/commit", () => Ask("crash"));
            var transaction = Begun();
            var message = new Message("") { Label = "paid" };
            queue.Send(message, transaction);
            transaction.Commit();
            Same(new[] { "paid" }, Labels(queue));
            Equal(message.Id, queue.Peek().Id);
        }

        public static void ACommitThatWasNotDoneBeforeACrashFails()
        {
            var queue = Losing(Create(true), "/commit", () => Ask("crash"), arrives: false);
            queue.Send("", "due", MessageQueueTransactionType.Single);
            var transaction = Begun();
            queue.Receive(transaction);
            queue.Send("", "paid", transaction);
            Says("was aborted", Fails(MessageQueueErrorCode.TransactionSequence, transaction.Commit));
            Same(new[] { "due" }, Labels(queue));
        }

        public static void AReceiveWhoseAnswerIsLostAbortsItsTransaction()
        {
            var queue = Losing(Create(true), "/receive", () => { });
            queue.Send("", "unseen", MessageQueueTransactionType.Single);
            var transaction = Begun();
            Equal("outcome_unknown", Throws<MessageQueueException>(() => queue.Receive(transaction)).Error);
            Throws<InvalidOperationException>(transaction.Commit);
            Equal("unseen", queue.Peek(Patience).Label);
        }

        public static void AWaitingExclusiveReceiveOutlivesACrash()
        {
            var queue = Create();
            var exclusive = new MessageQueue(queue.Path, true) { Connection = Patient(new HttpClientHandler()) };
            IsEmpty(exclusive);
            var waiting = exclusive.ReceiveAsync();
            Ask("crash");
            Send(queue, "after");
            Equal("after", waiting.Result.Label);
        }

        public static void AnIdleTransactionIsRenewed()
        {
            var queue = Create(true);
            var renewals = new SemaphoreSlim(0);
            queue.Connection = Patient(new Tap("/renew", async forward =>
            {
                var answer = (await forward()).EnsureSuccessStatusCode();
                renewals.Release();
                return answer;
            }));
            queue.Connection.LeaseTime = TimeSpan.FromSeconds(12);
            var transaction = Begun();
            queue.Send("", "slow", transaction);
            Equal(true, renewals.Wait(Patience));
            transaction.Commit();
        }

        public static void AStoppedComputerIsNamed()
        {
            var queue = Create();
            queue.Connection = Client.Connect("POSTROAD_TOKEN");
            queue.Connection.RetryTime = TimeSpan.Zero;
            Ask("kill");
            var failure = Throws<MessageQueueException>(() => queue.Send(""));
            Ask("start");
            Equal(MessageQueueErrorCode.ServiceNotAvailable, failure.MessageQueueErrorCode);
            Says("nothing was done", failure.Message);
        }

        public static void APageThatIsNotJsonIsNamed()
        {
            var queue = Create();
            foreach (var page in new[] { "<html>Sign in</html>", "{\"messages\":[", "Forbidden", " " })
            {
                var answer = new HttpResponseMessage { Content = new StringContent(page) };
                queue.Connection = Patient(new Tap("/messages", forward => Task.FromResult(answer)));
                Says("is not Postroad's", Throws<MessageQueueException>(() => queue.Send("")).Message);
            }
        }

        private static MessageQueueTransaction Begun()
        {
            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            return transaction;
        }

        /// <summary>Loses the first request whose path has this ending, or only its answer.</summary>
        private static MessageQueue Losing(MessageQueue queue, string ending, Action meanwhile, bool arrives = true)
        {
            var requests = 0;
            queue.Connection = Patient(new Tap(ending, async forward =>
            {
                if (Interlocked.Increment(ref requests) > 1)
                {
                    return await forward();
                }
                if (arrives)
                {
                    (await forward()).EnsureSuccessStatusCode();
                }
                meanwhile();
                throw new HttpRequestException("lost on purpose");
            }));
            return queue;
        }

        private static PostroadConnection Patient(HttpMessageHandler handler) =>
            new PostroadConnection(PostroadConnection.Default.Address.ToString(), Environment.GetEnvironmentVariable("POSTROAD_TOKEN") ?? "", handler)
            {
                RetryTime = Patience,
            };

        private sealed class Tap : DelegatingHandler
        {
            private readonly string ending;
            private readonly Func<Func<Task<HttpResponseMessage>>, Task<HttpResponseMessage>> meddle;

            internal Tap(string ending, Func<Func<Task<HttpResponseMessage>>, Task<HttpResponseMessage>> meddle)
                : base(new HttpClientHandler())
            {
                this.ending = ending;
                this.meddle = meddle;
            }

            protected override Task<HttpResponseMessage> SendAsync(HttpRequestMessage request, CancellationToken cancellationToken)
            {
                Func<Task<HttpResponseMessage>> forward = () => base.SendAsync(request, cancellationToken);
                return request.RequestUri?.AbsolutePath.EndsWith(ending, StringComparison.Ordinal) == true ? meddle(forward) : forward();
            }
        }
    }
}
