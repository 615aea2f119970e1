using System;
using System.Linq;
using Postroad.Messaging;
using static Tests.Portable;
using static Tests.Program;

namespace Tests
{
    /// <summary>A computer with three replicas, whose addresses are all in <c>POSTROAD_URL</c>.</summary>
    internal static class Replicas
    {
        public static void SendsArriveOnceAndInOrderWhenTheLeaderDiesOrFreezes()
        {
            var queue = Patient(Create(true));
            var faults = new[] { "kill", "freeze" };
            foreach (var fault in faults)
            {
                var address = queue.Connection.Address;
                Ask("lead " + address);
                Ask(fault + " " + address);
                queue.Send("", fault, MessageQueueTransactionType.Single);
                Equal(false, queue.Connection.Address == address);
                Ask("mend " + address);
            }
            Same(faults, Labels(queue));
        }

        public static void AWaitingReceiveLeavesASilentReplica()
        {
            var queue = Patient(Create());
            var address = queue.Connection.Address;
            Ask("lead " + address);
            var waiting = queue.ReceiveAsync(Patience);
            Ask("freeze " + address);
            Send(queue, "after");
            Equal("after", waiting.Result.Label);
            Ask("mend " + address);
        }

        public static void ASendWithoutAKeyIsRepeatedOnlyIfItNeverLeft()
        {
            var queue = Patient(Create());
            var first = queue.Connection.Address;
            Ask("lead " + All().Last());
            Ask("freeze " + first);
            Equal("outcome_unknown", Throws<MessageQueueException>(() => queue.Send(Express("in doubt"))).Error);
            Ask("kill " + first);
            Patient(queue).Send(Express("refused at first"));
            Same(new[] { "refused at first" }, Labels(queue));
            Ask("mend " + first);
        }

        public static void WithoutAMajorityNothingIsDone()
        {
            var queue = Patient(Create());
            var lost = All().Skip(1).ToList();
            Ask("lead " + lost[0]);
            lost.ForEach(address => Ask("kill " + address));
            Ask("await no_quorum " + All()[0]);
            var failure = Throws<MessageQueueException>(() => Send(queue, "refused"));
            Equal("no_quorum", failure.Error);
            Equal(MessageQueueErrorCode.ServiceNotAvailable, failure.MessageQueueErrorCode);
            Ask("mend " + string.Join(" ", lost));
            IsEmpty(queue);
        }

        private static Message Express(string label) => new Message("") { Label = label, Recoverable = false };

        private static string[] All() => (Environment.GetEnvironmentVariable("POSTROAD_URL") ?? "").Split(',');

        /// <summary>Gives a queue a new connection, which begins at the first address.</summary>
        private static MessageQueue Patient(MessageQueue queue)
        {
            queue.Connection = new PostroadConnection(string.Join(", ", All()), Environment.GetEnvironmentVariable("POSTROAD_TOKEN") ?? "")
            {
                RetryTime = Patience,
            };
            return queue;
        }
    }
}
