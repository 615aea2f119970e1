using System;
using System.Collections.Concurrent;
using System.ComponentModel;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging;
using static Tests.Portable;
using static Tests.Program;

namespace Tests
{
    /// <summary>Ordered queues, and holding a message while it is handled.</summary>
    internal static class Groups
    {
        public static void AHeldMessageHoldsUpOnlyItsGroup()
        {
            var queue = Create();
            Equal(OrderedBy.None, queue.OrderedBy);
            queue.OrderedBy = OrderedBy.Group;
            Equal(OrderedBy.Group, new MessageQueue(queue.Path).OrderedBy);
            Array.ForEach(new[] { "a1", "a2", "b1" }, label => queue.Send(new Message("") { Label = label, Group = label.Substring(0, 1) }));
            using (var first = queue.Hold(Patience))
            {
                Equal("a1", first.Message.Label);
                Equal("b1", queue.Receive(Patience).Label);
                Fails(MessageQueueErrorCode.IOTimeout, () => queue.Hold(TimeSpan.Zero));
            }
            queue.Hold(Patience).Release();
            var again = queue.Hold(Patience);
            Same(new object[] { "a1", 1 }, new object[] { again.Message.Label, again.Message.AbortCount });
            again.Confirm();
            Throws<InvalidOperationException>(again.Abort);
            queue.Hold(Patience).Reject();
            IsEmpty(queue);
            Throws<InvalidEnumArgumentException>(() => queue.OrderedBy = (OrderedBy)3);
            queue.OrderedBy = OrderedBy.None;
            Equal(OrderedBy.None, queue.OrderedBy);
        }

        public static void ATransactionHoldsUpItsSource()
        {
            var queue = Create(true);
            queue.OrderedBy = OrderedBy.Source;
            Array.ForEach(new[] { "first", "second" }, label => queue.Send("", label, MessageQueueTransactionType.Single));
            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            Equal("first", queue.Receive(Patience, transaction).Label);
            Fails(MessageQueueErrorCode.IOTimeout, () => queue.Receive(TimeSpan.Zero, MessageQueueTransactionType.Single));
            transaction.Commit();
            Equal("second", queue.Receive(Patience, MessageQueueTransactionType.Single).Label);
        }

        public static void APoolHandlesEachGroupInOrder()
        {
            var queue = Create();
            queue.OrderedBy = OrderedBy.Group;
            var numbers = Enumerable.Range(0, 60).ToList();
            numbers.ForEach(number => queue.Send(new Message("") { AppSpecific = number, Group = "till " + (number / 20) }));
            var handled = new ConcurrentQueue<int>();
            var left = numbers.Count;
            Func<int, Task> work = async worker =>
            {
                while (Interlocked.Decrement(ref left) >= 0)
                {
                    using (var held = await queue.HoldAsync(Patience))
                    {
                        // Uneven work lets a later message overtake, if it can be had.
                        await Task.Delay(held.Message.AppSpecific % 3 == 0 ? 20 : 0);
                        if (held.Message.AppSpecific % 7 == 0 && held.Message.AbortCount == 0)
                        {
                            Interlocked.Increment(ref left);
                            continue;
                        }
                        handled.Enqueue(held.Message.AppSpecific);
                        await held.ConfirmAsync();
                    }
                }
            };
            Task.WaitAll(Enumerable.Range(0, 6).Select(work).ToArray());
            Same(numbers, handled.OrderBy(number => number / 20));
        }

        public static void AHoldOutlastsItsLease()
        {
            var queue = Create();
            queue.Connection = Client.Connect("POSTROAD_TOKEN");
            queue.Connection.LeaseTime = TimeSpan.FromSeconds(4);
            Send(queue, "slow work");
            var held = queue.Hold(Patience);
            Fails(MessageQueueErrorCode.IOTimeout, () => queue.Peek(TimeSpan.FromSeconds(6)));
            held.Confirm();
        }
    }
}
