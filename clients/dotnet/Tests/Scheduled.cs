using System;
using System.Linq;
using Postroad.Messaging;
using static Tests.Portable;
using static Tests.Program;

namespace Tests
{
    /// <summary>Messages that wait for their time.</summary>
    internal static class Scheduled
    {
        private static readonly DateTimeOffset Far = new DateTimeOffset(2099, 1, 31, 6, 0, 0, TimeSpan.FromHours(5.5));

        public static void AScheduledMessageWaitsAndHoldsUpNoOther()
        {
            var queue = Create();
            queue.Send(new Message("") { Label = "far", DeliverAfter = TimeSpan.Zero, DeliverAt = Far });
            queue.Send(new Message("") { Label = "soon", DeliverAt = Far, DeliverAfter = TimeSpan.FromMilliseconds(300) });
            var soon = queue.Receive(Patience);
            Equal("soon", soon.Label);
            Equal(true, soon.ArrivedTime - soon.SentTime >= TimeSpan.FromMilliseconds(290));
            Equal(true, soon.DeliverAt > soon.SentTime);
            IsEmpty(queue);
            queue.Purge();
            Equal(1L, queue.GetScheduledMessageCount());
            Equal(Far, queue.GetScheduledMessages().Single().DeliverAt);
            Throws<ArgumentException>(() => soon.DeliverAfter = TimeSpan.FromSeconds(-1));
            Says("expire before", Throws<MessageQueueException>(() => queue.Send(new Message("") { DeliverAt = Far, TimeToBeReceived = Patience })).Message);
        }

        public static void ScheduledMessagesAreCancelledOrHastened()
        {
            foreach (var transactional in new[] { false, true })
            {
                var queue = Create(transactional, "hastened-" + transactional);
                var messages = new[] { "cancelled", "hastened", "purged" }.Select(label => new Message("") { Label = label, DeliverAt = Far }).ToList();
                messages.ForEach(message => queue.Send(message, transactional ? MessageQueueTransactionType.Single : MessageQueueTransactionType.None));
                Same(new[] { true, false }, new[] { queue.CancelScheduledMessage(messages[0].Id), queue.CancelScheduledMessage(messages[0].Id) });
                Same(new[] { true, false }, new[] { queue.DeliverScheduledMessage(messages[1].Id), queue.DeliverScheduledMessage(messages[1].Id) });
                Same(new[] { "purged" }, Labels(new MessageQueue("FormatName:" + queue.FormatName).GetScheduledQueue()));
                queue.GetScheduledQueue().Purge();
                Equal(0L, queue.GetScheduledMessageCount());
                Same(new[] { "hastened" }, Labels(queue));
            }
        }

        public static void AForwardKeepsOnlyATimeThatIsStillToCome()
        {
            var queue = Create();
            queue.Send(new Message("") { DeliverAt = Far });
            queue.Send(queue.GetScheduledQueue().Receive(Patience));
            Equal(Far, queue.GetScheduledMessages().Single().DeliverAt);

            queue.Send(new Message("") { DeliverAt = Far.AddYears(-99) });
            var due = queue.Receive(Patience);
            Equal(Far.AddYears(-99), due.DeliverAt);
            queue.Send(due);
            Equal(null, queue.Receive(Patience).DeliverAt);
            due.DeliverAt = Far;
            queue.Send(due);
            Equal(2L, queue.GetScheduledMessageCount());
        }
    }
}
