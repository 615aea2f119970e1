using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.IO;
using System.Linq;
using System.Text;
using System.Xml;
using System.Xml.Serialization;

namespace Postroad.Messaging
{
    /// <summary>Turns objects into bodies, and back.</summary>
    public interface IMessageFormatter : ICloneable
    {
        bool CanRead(Message message);

        [return: MaybeNull]
        object Read(Message message);

        void Write(Message message, object obj);
    }

    /// <summary>Bodies as <see cref="XmlSerializer"/> writes them. It reads only the target types, and no DTD.</summary>
    public class XmlMessageFormatter : IMessageFormatter
    {
        public XmlMessageFormatter()
        {
        }

        public XmlMessageFormatter(string[] targetTypeNames) => TargetTypeNames = targetTypeNames;

        public XmlMessageFormatter(Type[] targetTypes) => TargetTypes = targetTypes;

        public string[] TargetTypeNames { get; set; } = new string[0];
        public Type[] TargetTypes { get; set; } = new Type[0];

        public bool CanRead(Message message)
        {
            var serializers = Serializers();
            try
            {
                using (var reader = Open(message))
                {
                    return serializers.Any(serializer => serializer.CanDeserialize(reader));
                }
            }
            catch (XmlException)
            {
                return false;
            }
        }

        [return: MaybeNull]
        public object Read(Message message)
        {
            using (var reader = Open(message))
            {
                var serializer = Serializers().FirstOrDefault(candidate => candidate.CanDeserialize(reader))
                    ?? throw new InvalidOperationException($"No target type of the formatter is written as <{reader.LocalName}>; add the body's type to TargetTypes.");
                return serializer.Deserialize(reader);
            }
        }

        public void Write(Message message, object obj)
        {
            var stream = new MemoryStream();
            new XmlSerializer((obj ?? throw new ArgumentNullException(nameof(obj))).GetType()).Serialize(stream, obj);
            stream.Position = 0;
            message.BodyStream = stream;
            message.BodyType = 0;
        }

        public object Clone() => MemberwiseClone();

        // An XmlTextReader leaves line endings as they were written, as MSMQ's formatter does.
        private static XmlReader Open(Message message) => new XmlTextReader(new MemoryStream(message.BodyBytes()))
        {
            DtdProcessing = DtdProcessing.Prohibit,
            WhitespaceHandling = WhitespaceHandling.Significant,
            XmlResolver = null,
        };

        private List<XmlSerializer> Serializers()
        {
            var named = TargetTypeNames.Select(name => Type.GetType(name) ?? throw new TypeLoadException($"There is no type \"{name}\"; name it with its assembly."));
            var serializers = TargetTypes.Concat(named).Select(type => new XmlSerializer(type)).ToList();
            return serializers.Count > 0 ? serializers : throw new InvalidOperationException(
                "The formatter has no target type; set Formatter = new XmlMessageFormatter(new[] { typeof(...) }).");
        }
    }

    /// <summary>Text, bytes and simple values, as programs that use MSMQ through COM write them.</summary>
    public class ActiveXMessageFormatter : IMessageFormatter
    {
        private const int BasicText = 8;
        private const int NarrowText = 30;
        private const int WideText = 31;

        /// <summary>By the number of the COM variant type, which is the body type.</summary>
        private static readonly Kind[] Kinds =
        {
            Kind.Of<short>(2, BitConverter.GetBytes, bytes => BitConverter.ToInt16(bytes, 0)),
            Kind.Of<int>(3, BitConverter.GetBytes, bytes => BitConverter.ToInt32(bytes, 0)),
            Kind.Of<float>(4, BitConverter.GetBytes, bytes => BitConverter.ToSingle(bytes, 0)),
            Kind.Of<double>(5, BitConverter.GetBytes, bytes => BitConverter.ToDouble(bytes, 0)),
            Kind.Of<bool>(11, flag => BitConverter.GetBytes((short)(flag ? -1 : 0)), bytes => bytes.Any(part => part != 0)),
            Kind.Of<byte>(17, number => new[] { number }, bytes => bytes[0]),
            Kind.Of<ushort>(18, BitConverter.GetBytes, bytes => BitConverter.ToUInt16(bytes, 0)),
            Kind.Of<uint>(19, BitConverter.GetBytes, bytes => BitConverter.ToUInt32(bytes, 0)),
            Kind.Of<long>(20, BitConverter.GetBytes, bytes => BitConverter.ToInt64(bytes, 0)),
            Kind.Of<ulong>(21, BitConverter.GetBytes, bytes => BitConverter.ToUInt64(bytes, 0)),
            Kind.Of<Guid>(72, guid => guid.ToByteArray(), bytes => new Guid(bytes)),
            Kind.Of<string>(WideText, Encoding.Unicode.GetBytes, bytes => Encoding.Unicode.GetString(bytes)),
            Kind.Of<string>(BasicText, Encoding.Unicode.GetBytes, bytes => Encoding.Unicode.GetString(bytes)),
            Kind.Of<string>(NarrowText, Encoding.UTF8.GetBytes, bytes => Encoding.UTF8.GetString(bytes)),
            Kind.Of<byte[]>(0x1011, bytes => bytes, bytes => bytes),
        };

        public bool CanRead(Message message) => Kinds.Any(kind => kind.BodyType == message.BodyType);

        public object Read(Message message)
        {
            var kind = Kinds.FirstOrDefault(known => known.BodyType == message.BodyType)
                ?? throw new InvalidOperationException($"This formatter cannot read body type {message.BodyType}; use another, or read BodyStream.");
            return kind.Read(message.BodyBytes());
        }

        public void Write(Message message, object obj)
        {
            var kind = Kinds.FirstOrDefault(known => known.Type == obj.GetType())
                ?? throw new InvalidOperationException($"This formatter cannot write a {obj.GetType()}; use XmlMessageFormatter.");
            message.BodyStream = new MemoryStream(kind.Write(obj));
            message.BodyType = kind.BodyType;
        }

        public object Clone() => MemberwiseClone();

        private sealed class Kind
        {
            private Kind(int bodyType, Type type, Func<object, byte[]> write, Func<byte[], object> read)
            {
                BodyType = bodyType;
                Type = type;
                Write = write;
                Read = read;
            }

            internal int BodyType { get; }
            internal Type Type { get; }
            internal Func<object, byte[]> Write { get; }
            internal Func<byte[], object> Read { get; }

            internal static Kind Of<T>(int bodyType, Func<T, byte[]> write, Func<byte[], object> read) =>
                new Kind(bodyType, typeof(T), value => write((T)value), read);
        }
    }

#if NETFRAMEWORK
    /// <summary>
    /// Bodies as BinaryFormatter writes them. Reading one can run code of its sender's choice, so
    /// use it only on queues whose senders you trust. Modern .NET has no BinaryFormatter.
    /// </summary>
    public class BinaryMessageFormatter : IMessageFormatter
    {
        private const int BinaryObject = 0x300;

        public bool CanRead(Message message) => message.BodyType == BinaryObject;

        public object Read(Message message) => CanRead(message)
            ? new System.Runtime.Serialization.Formatters.Binary.BinaryFormatter().Deserialize(new MemoryStream(message.BodyBytes()))
            : throw new InvalidOperationException($"This formatter cannot read body type {message.BodyType}; use another, or read BodyStream.");

        public void Write(Message message, object obj)
        {
            var stream = new MemoryStream();
            new System.Runtime.Serialization.Formatters.Binary.BinaryFormatter().Serialize(stream, obj);
            stream.Position = 0;
            message.BodyStream = stream;
            message.BodyType = BinaryObject;
        }

        public object Clone() => MemberwiseClone();
    }
#endif
}
