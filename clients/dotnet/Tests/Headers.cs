using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using Postroad.Messaging;
using static Tests.Portable;
using static Tests.Program;

namespace Tests
{
    /// <summary>Headers, content types and correlation ids.</summary>
    internal static class Headers
    {
        public static void HeadersKeepTheirTypesThroughAForward()
        {
            var queue = Create();
            var sent = new Message("") { ContentType = "application/xml", Group = "till 3", CorrelationId = Guid.NewGuid().ToString() };
            var values = new object[] { "", "7", "true", "a\r\n\u0001\U0001F4E8", long.MinValue, long.MaxValue, 0L, 2.0, -0.25, 1e21, 1e16, 0.1 + 0.2, true, false };
            for (var index = 0; index < values.Length; index++)
            {
                sent.Headers["h" + index] = values[index];
            }
            queue.Send(sent);
            queue.Send(queue.Receive());
            var message = queue.Receive();
            Equal(values.Length, message.Headers.Count);
            for (var index = 0; index < values.Length; index++)
            {
                Equal(values[index], message.Headers["h" + index]);
            }
            Same(new[] { "application/xml", "till 3", sent.CorrelationId, "" }, new[] { message.ContentType, message.Group, message.CorrelationId, message.Publisher });
            Equal(null, message.Topic);
        }

        public static void ADoubleKeepsItsLastBit()
        {
            var queue = Create();
            var message = new Message("") { Headers = { ["least"] = double.Epsilon, ["most"] = double.MaxValue } };
            var random = new Random(7);
            while (message.Headers.Count < 64)
            {
                message.Headers["h" + message.Headers.Count] = random.NextDouble() * 1000;
            }
            queue.Send(message);
            var received = queue.Receive().Headers;
            Same(new string[0], message.Headers.Where(header => !header.Value.Equals(received[header.Key])).Select(header => $"{header.Value:R} became {received[header.Key]:R}"));
        }

        public static void AHeaderMayHaveAnyName()
        {
            var queue = Create();
            var names = new[] { "__type", "_", "item", "type", "a b", "a:b", "7", "\"{\\/", "\u00e9\U0001F4E8", "Shop", "shop" };
            foreach (var some in names.Select(name => new[] { name }).Concat(new[] { names }))
            {
                var message = new Message("{\"__type\":1}") { Label = "{\"__type\":1}" };
                Array.ForEach(some, name => message.Headers.Add(name, 1));
                queue.Send(message);
                var received = queue.Receive();
                Same(message.Headers, received.Headers);
                Equal(message.Label, received.Label);
            }
        }

        public static void NumbersAreWrittenAlikeInAnyCulture()
        {
            var queue = Create();
            queue.DefaultPropertiesToSend.Headers["price"] = -1.5f;
            queue.DefaultPropertiesToSend.Headers["till"] = 3;
            var usual = CultureInfo.CurrentCulture;
            var odd = (CultureInfo)usual.Clone();
            odd.NumberFormat.NumberDecimalSeparator = ",";
            odd.NumberFormat.NegativeSign = "~";
            CultureInfo.CurrentCulture = odd;
            try
            {
                queue.Send("");
                var headers = queue.Receive().Headers;
                Equal(-1.5, headers["price"]);
                Equal(3L, headers["till"]);
                Same(new object[] { 3, 3.0, "none" }, new object[] { headers.Get("till", 0), headers.Get("till", 0.0), headers.Get("shop", "none") });
                Says("Double, not Int64", Throws<InvalidCastException>(() => headers.Get("price", 0L)).Message);
            }
            finally
            {
                CultureInfo.CurrentCulture = usual;
            }
        }

        public static void WhatAHeaderCannotHoldIsRefused()
        {
            var queue = Create();
            var message = new Message("");
            foreach (var value in new object[] { 1.5m, Guid.Empty, ulong.MaxValue, double.NaN })
            {
                Says("\"price\"", Throws<ArgumentException>(() => message.Headers["price"] = value).Message);
            }
            Throws<KeyNotFoundException>(() => Console.WriteLine(message.Headers["price"]));
            for (var count = 1; count <= 65; count++)
            {
                message.Headers["h" + count] = count;
            }
            Says("limit is 64", Throws<MessageQueueException>(() => queue.Send(message)).Message);
            Says("limit is 255", Throws<MessageQueueException>(() => queue.Send(new Message("") { CorrelationId = new string('x', 256) })).Message);
            IsEmpty(queue);
        }

        public static void AnyTextCorrelates()
        {
            var queue = Create();
            var guid = Guid.NewGuid();
            var ids = new[] { "order 7", new string('x', 20), new string('x', 21), guid.ToString(), guid + "\\0", "a+b&c=%/\u00e9 " + new string('x', 244) };
            Array.ForEach(ids, id => queue.Send(new Message("") { CorrelationId = id }));
            foreach (var id in Enumerable.Reverse(ids))
            {
                var found = queue.PeekByCorrelationId(id);
                Equal(id, found.CorrelationId);
                Equal(found.Id, queue.PeekByCorrelationId(found.MsmqCorrelationId).Id);
                Equal(found.Id, queue.ReceiveByCorrelationId(id, Patience).Id);
            }
            Equal("6564726f-2072-0037-0000-000000000000\\0", new Message { CorrelationId = "order 7" }.MsmqCorrelationId);
            Says("empty", Throws<InvalidOperationException>(() => queue.PeekByCorrelationId("")).Message);
        }
    }
}
